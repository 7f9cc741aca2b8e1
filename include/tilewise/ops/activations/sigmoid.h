#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Sigmoid : Activation {
  static constexpr char docstring[] = "1 / (1 + exp(-x)).";
  static constexpr char torch_module[] = "Sigmoid";
  static constexpr bool kPromotesIntegers = true;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    // The derived slope shares a reciprocal with the result, and so squares its rounding error.
    const V decay = exp(-abs(input));
    const V slope = decay / mul_add(decay, decay + 2, 1);
    const V result = sigmoid(input);
    out = with_slope(result, input, with_derivatives_of(slope, result * sigmoid(-input)));
  }
};

}  // namespace tilewise::nn::ops
