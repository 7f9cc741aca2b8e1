#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn {

struct HuberLossParams {
  std::string_view reduction = "mean";
  double delta = 1;
};

namespace ops {

struct HuberLoss : WeightedLoss {
  static constexpr char docstring[] = R"(
      d^2 / 2 where |d| < delta, and delta (|d| - delta / 2) elsewhere, for d = input - target.

      `weight` has the shape of `input`. A weighted mean divides by the number of elements.
      Without `weight`, the result has the dtype of `input`.)";
  static constexpr char signature[] = "input, target, reduction, delta, weight";
  static constexpr char torch_module[] = "HuberLoss";
  using Params = HuberLossParams;
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>,
                                                     {"delta", &Params::delta, Domain::positive}};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& weight, V& out) const {
    require_shape(describe(weight), describe(input).shape);
    const V error = subtract_target(input, target);
    const V slope = clamp(error, -params.delta, params.delta);
    const V loss = with_derivative(detach(slope * mul_add(slope, -0.5, error)), error, slope);
    out = reduce_loss(apply_weight(loss, weight), params.reduction);
    if (!describe(weight).is_given) out = cast(out, describe(input).dtype);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
