#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Silu : Activation {
  static constexpr char docstring[] = "x * sigmoid(x).";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "SiLU";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = silu(input);
  }
};

}  // namespace tilewise::nn::ops
