#pragma once

#include "tilewise/ops/activations/hardtanh.h"
#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Relu6 : Activation {
  static constexpr char docstring[] = "x clamped to [0, 6].";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "ReLU6";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = clamp_with_open_gradient(input, 0, 6);
  }
};

}  // namespace tilewise::nn::ops
