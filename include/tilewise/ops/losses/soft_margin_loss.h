#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn::ops {

struct SoftMarginLoss : UnweightedLoss {
  static constexpr char docstring[] = R"(
      The logistic loss log(1 + exp(-target input)), for targets of 1 and -1.

      `target` broadcasts to the shape of `input`. The result has the dtype of `input`.)";
  static constexpr char signature[] = "input, target, size_average, reduce, reduction";
  static constexpr char torch_module[] = "SoftMarginLoss";
  using Params = LossParams;
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, V& out) const {
    require_broadcastable_to(describe(target), describe(input).shape);
    const V exponent = -(input * target);
    const V softplus = select(exponent > 0, exponent, 0) + log1p(exp(-abs(exponent)));
    const V loss = with_derivative(detach(softplus), exponent, sigmoid(exponent));
    out = cast(reduce_loss(loss, params.reduction), describe(input).dtype);
  }
};

}  // namespace tilewise::nn::ops
