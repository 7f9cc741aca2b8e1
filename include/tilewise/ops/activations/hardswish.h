#pragma once

#include "tilewise/ops/activations/hardsigmoid.h"
#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Hardswish : Activation {
  static constexpr char docstring[] = "x * hardsigmoid(x).";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "Hardswish";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const V slope = select(input >= 3, V(1), mul_add(input, 1.0 / 3, 0.5));
    out = with_slope(input * compute_hardsigmoid(input), select(input <= -3, V(0), input), slope);
  }
};

}  // namespace tilewise::nn::ops
