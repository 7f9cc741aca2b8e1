#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Asinh : Activation {
  static constexpr char docstring[] = "The inverse hyperbolic sine.";
  static constexpr bool kPromotesIntegers = true;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    constexpr double kLn2 = 0.69314718055994530942;
    const V magnitude = abs(input);
    const auto is_large = magnitude > 0x1p28;  // 1 + x^2 is then x^2, which may overflow.
    const V root = sqrt(mul_add(input, input, 1));
    const V excess = mul_add(magnitude, magnitude / (root + 1), magnitude);  // |x| + root - 1
    const V logarithm = log1p(select(is_large, magnitude - 1, excess));
    const V result = copysign(logarithm + select(is_large, V(kLn2), V(0)), input);
    out = with_slope(result, input, 1 / select(is_large, magnitude, root));
  }
};

}  // namespace tilewise::nn::ops
