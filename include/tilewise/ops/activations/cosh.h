#pragma once

#include "tilewise/ops/activations/hyperbolic.h"
#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Cosh : Activation {
  static constexpr char docstring[] = "The hyperbolic cosine.";
  static constexpr bool kPromotesIntegers = true;
  static constexpr bool kIsFloat32UnderCudaAutocast = true;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const Hyperbolic<V> hyperbolic(input);
    out = with_slope(hyperbolic.cosine, input, hyperbolic.sine);
  }
};

}  // namespace tilewise::nn::ops
