#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Atan : Activation {
  static constexpr char docstring[] = "The inverse tangent.";
  static constexpr bool kPromotesIntegers = true;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = with_slope(atan(input), input, invert_one_plus_product(input, input));
  }
};

}  // namespace tilewise::nn::ops
