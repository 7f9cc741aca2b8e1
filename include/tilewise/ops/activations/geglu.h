#pragma once

#include "tilewise/ops/activations/gelu.h"
#include "tilewise/ops/activations/terms.h"
#include "tilewise/ops/requirements.h"

namespace tilewise::nn::ops {

struct Geglu : GatedActivation {
  static constexpr char docstring[] = "gelu(gate, approximate) * up.";
  using Params = GeluParams;
  static constexpr auto& parameters = Gelu::parameters;
  static constexpr auto& samples = Gelu::samples;

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& gate, const V& up, V& out) const {
    require_broadcastable_with(describe(up), describe(gate).shape);
    out = (params.approximate == "tanh" ? gelu_tanh(gate) : gelu(gate)) * up;
  }
};

}  // namespace tilewise::nn::ops
