#pragma once

#include "tilewise/ops/activations/terms.h"
#include "tilewise/ops/requirements.h"

namespace tilewise::nn::ops {

struct Prelu : Activation {
  static constexpr char docstring[] = R"(
      x above 0, and weight * x elsewhere.

      `weight` has one element, or one for each channel. The channels are axis 1 of `input`.)";
  static constexpr char torch_module[] = "PReLU";
  static constexpr bool kIs16BitUnderAutocast = true;
  static constexpr Operand operands[] = {
      {"input", Role::input}, {"weight", Role::input}, {"out", Role::output}};
  static constexpr SampleCall<Params> sample_calls[] = {{{}, {with_gradient(3), with_gradient(0)}},
                                                        {{}, {with_gradient(3), with_gradient(1)}},
                                                        {{}, {with_gradient(2), with_gradient(1)}}};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& weight, V& out) const {
    const TensorShape& shape = describe(input).shape;
    const OperandInfo& weight_info = describe(weight);
    if (weight_info.shape.rank() > 1) weight_info.reject_shape("have rank 0 or 1");

    V slope = weight;
    if (weight_info.shape.rank() == 1 && weight_info.shape[0] == 1) {
      slope = squeeze(weight, 0);
    } else if (weight_info.shape.rank() == 1) {
      const TensorShape channels{shape.rank() > 1 ? shape[1] : 1};
      if (!may_be_equal(weight_info.shape, channels)) {
        weight_info.reject_shape("have one element, or one for each channel of input:", &channels);
      }
      for (int dim = 2; dim < shape.rank(); ++dim) slope = unsqueeze(slope, -1);
    }
    out = input * select(input > 0, V(1), slope);
  }
};

}  // namespace tilewise::nn::ops
