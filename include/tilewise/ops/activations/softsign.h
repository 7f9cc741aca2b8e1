#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Softsign : Activation {
  static constexpr char docstring[] = "x / (1 + abs(x)).";
  static constexpr char torch_module[] = "Softsign";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const V magnitude = abs(input);
    const V slope = set_nan_at_infinity(invert_one_plus_product(magnitude, magnitude + 2), input);
    out = with_slope(input / (magnitude + 1), input, slope);
  }
};

}  // namespace tilewise::nn::ops
