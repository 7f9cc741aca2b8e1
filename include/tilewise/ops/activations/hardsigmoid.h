#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

template <class V>
TILEWISE_FORMULA V compute_hardsigmoid(const V& x) {
  return clamp(x + 3, 0, 6) * (1.0 / 6);  // The sum is exact near -3, where x / 6 + 0.5 cancels.
}

struct Hardsigmoid : Activation {
  static constexpr char docstring[] = "x / 6 + 1 / 2, clamped to [0, 1].";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "Hardsigmoid";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = with_derivatives_of(compute_hardsigmoid(input),
                              select(abs(input) < 3, input * (1.0 / 6), V(0)));
  }
};

}  // namespace tilewise::nn::ops
