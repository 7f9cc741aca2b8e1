#pragma once

#include "tilewise/ops/activations/terms.h"
#include "tilewise/ops/requirements.h"

namespace tilewise::nn::ops {

struct Swiglu : GatedActivation {
  static constexpr char docstring[] = "silu(gate) * up.";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& gate, const V& up, V& out) const {
    require_broadcastable_with(describe(up), describe(gate).shape);
    out = silu(gate) * up;
  }
};

}  // namespace tilewise::nn::ops
