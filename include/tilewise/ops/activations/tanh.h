#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Tanh : Activation {
  static constexpr char docstring[] = "The hyperbolic tangent.";
  static constexpr char torch_module[] = "Tanh";
  static constexpr bool kPromotesIntegers = true;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = tanh(input);
  }
};

}  // namespace tilewise::nn::ops
