#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn::ops {

struct MseLoss : WeightedLoss {
  static constexpr char docstring[] = R"(
      The squared error, (input - target)^2.

      `weight` has the shape of `input`. A weighted mean divides by the sum of the weights.)";
  static constexpr char signature[] = "input, target, size_average, reduce, reduction, weight";
  static constexpr char torch_module[] = "MSELoss";
  using Params = LossParams;
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}},
      {{"none"}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& weight, V& out) const {
    require_shape(describe(weight), describe(input).shape);
    const V error = subtract_target(input, target);
    out = reduce_with_normalized_weight(error * error, weight, params.reduction);
  }
};

}  // namespace tilewise::nn::ops
