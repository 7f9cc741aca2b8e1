#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn {

struct PoissonNllLossParams {
  bool log_input = true;
  bool full = false;
  double eps = 1e-8;
  std::string_view reduction = "mean";
};

namespace ops {

struct PoissonNllLoss : UnweightedLoss {
  static constexpr char docstring[] = R"(
      exp(input) - target input, or input - target log(input + eps) if `log_input` is false.

      `full` adds Stirling's approximation of log(target!) where target > 1.)";
  static constexpr char signature[] =
      "input, target, log_input, full, size_average, eps, reduce, reduction";
  static constexpr char torch_module[] = "PoissonNLLLoss";
  using Params = PoissonNllLossParams;
  static constexpr Parameter<Params> parameters[] = {{"log_input", &Params::log_input},
                                                     {"full", &Params::full},
                                                     {"eps", &Params::eps, Domain::non_negative},
                                                     kReductionParameter<Params>};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, V& out) const {
    require_broadcastable_with(describe(target), describe(input).shape);
    const V rate = params.log_input ? exp(input) : input;
    const V log_rate = params.log_input ? input : log(input + params.eps);
    V loss = neg_mul_add(target, log_rate, rate);
    if (params.full) {
      // Targets of 0 are common, and would take the slow path of log.
      const V log_target = log(select(target > 1, target, 1));
      loss += select(target > 1, mul_add(target + 0.5, log_target, kHalfLogTwoPi - target), 0);
    }
    out = reduce_loss(loss, params.reduction);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
