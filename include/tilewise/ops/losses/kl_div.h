#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn {

struct KlDivParams {
  std::string_view reduction = "mean";
  bool log_target = false;
};

namespace ops {

struct KlDiv : UnweightedLoss {
  static constexpr char docstring[] = R"(
      target (log(target) - input), or exp(target) (target - input) if `log_target` is true.

      `input` holds log-probabilities. The Kullback-Leibler divergence is reduction="batchmean",
      which divides the sum by the first extent of `input`.)";
  static constexpr char signature[] = "input, target, size_average, reduce, reduction, log_target";
  static constexpr char torch_module[] = "KLDivLoss";
  using Params = KlDivParams;
  static constexpr Parameter<Params> parameters[] = {
      {"reduction", &Params::reduction, Domain::any, {"none", "mean", "sum", "batchmean"}},
      {"log_target", &Params::log_target}};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA V compute_loss(const V& input, const V& target) const {
    if (params.log_target) return exp(target) * (target - input);
    // At a target of 0 the loss is 0, and its derivative by the target is NaN, as in PyTorch.
    const auto is_zero = target == 0;
    const V log_ratio = log(select(is_zero, 1, target)) - input;
    const V loss = with_derivative(detach(target * log_ratio), input, -target);
    return with_derivative(loss, target, select(is_zero, kNaN, log_ratio + 1));
  }

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, V& out) const {
    // Integers are most likely class indices, and not probabilities.
    if (!is_floating_operand(describe(target))) describe(target).reject_dtype("be floating-point");
    require_broadcastable_with(describe(target), describe(input).shape);
    const V loss = compute_loss(input, target);
    out = params.reduction == "batchmean" ? divide_sum(loss, count_elements(input, 0))
                                          : reduce_loss(loss, params.reduction);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
