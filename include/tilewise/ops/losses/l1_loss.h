#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn::ops {

struct L1Loss : WeightedLoss {
  static constexpr char docstring[] = R"(
      The absolute error, |input - target|.

      `weight` has the shape of `input`. A weighted mean divides by the sum of the weights.)";
  static constexpr char signature[] = "input, target, size_average, reduce, reduction, weight";
  static constexpr char torch_module[] = "L1Loss";
  using Params = LossParams;
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& weight, V& out) const {
    require_shape(describe(weight), describe(input).shape);
    const V loss = compute_absolute_error(subtract_target(input, target));
    out = reduce_with_normalized_weight(loss, weight, params.reduction);
  }
};

}  // namespace tilewise::nn::ops
