#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Relu : Activation {
  static constexpr char docstring[] = "max(x, 0).";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "ReLU";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const V result = save(select(input < 0, V(0), input));
    out = with_derivatives_of(result, select(result <= 0, V(0), input));
  }
};

}  // namespace tilewise::nn::ops
