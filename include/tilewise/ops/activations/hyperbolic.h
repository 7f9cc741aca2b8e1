// sinh and cosh, each of which is the other's derivative.
#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

template <class V>
struct Hyperbolic {
  V sine;
  V cosine;

  TILEWISE_FORMULA explicit Hyperbolic(const V& x) {
    // e^|x| overflows before e^|x| / 2 does, so a large one is computed as e^(|x| - 32) * e^32.
    constexpr double kExpOf32 = 78962960182680.695;
    const auto is_large = abs(x) > 64;
    const V exponent = abs(x) - select(is_large, V(32), V(0));
    const V factor = select(is_large, V(kExpOf32 / 2), V(0.5));

    const V growth = expm1(exponent);
    const V bounded = clamp(growth, 0, 0x1p100);  // Infinity would make the quotient NaN.
    const V magnitude = (growth + bounded / (bounded + 1)) * factor;
    const V power = exp(exponent);

    // Derivatives through abs would be wrong at 0.
    const V rising = exp(x) * 0.5;
    const V falling = exp(-x) * 0.5;
    sine = with_derivatives_of(copysign(magnitude, x), rising - falling);
    cosine = with_derivatives_of(mul_add(power, factor, 0.5 / power), rising + falling);
  }
};

}  // namespace tilewise::nn::ops
