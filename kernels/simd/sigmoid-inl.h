// The S-shaped functions: sigmoid, tanh and erf. None has a branch, so in a compiled kernel a
// function and its derivative share one exponential and one division.
#pragma once

#include "kernels/simd/exp_log-inl.h"

namespace tilewise::simd::TILEWISE_ISA {

// Scaling by this, or by its reciprocal, keeps every e^x up to kExpLimit normal.
inline constexpr float kExpScale = 0x1p40f;

/// sigmoid(x) = 1 / (1 + e^-x), with a scaled numerator and denominator.
template <class V>
struct Logistic {
  V value;
  V complement;  // 1 - value, without cancellation.

  TILEWISE_INLINE explicit Logistic(V x) {
    const Reduced<V> reduced(-clamp_to_scalars(x, -kExpLimit, kExpLimit));
    const V scale = select_by_sign<V>(x, 1 / kExpScale, kExpScale);
    const V power = reduced.k.scale(scale);
    const V mantissa = reduced.exp_of_r();
    const V reciprocal = 1.0f / mul_add(mantissa, power, scale);
    value = scale * reciprocal;
    complement = mantissa * reciprocal * power;
  }
};

/// 1 / (1 + e^-x) within 3 ULP, down to the subnormals.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V sigmoid(Floats<P> x) {
  return Logistic<V>(x).value;
}

template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V sigmoid_derivative(Floats<P> x) {
  const Logistic<V> logistic(x);
  return logistic.value * logistic.complement;
}

/// tanh|x| = (1 - d) / (1 + d), where d = e^(-2|x|).
template <class V>
struct HyperbolicTangent {
  V magnitude;
  V scaled_decay;  // d * kExpScale

  TILEWISE_INLINE explicit HyperbolicTangent(V x) {
    const V exponent = clamp_below(copysign(x, -1.0f), -kExpLimit / 2);
    const Reduced<V> reduced(exponent + exponent);
    const V power = reduced.k.scale(kExpScale);
    const V growth = reduced.r * reduced.expm1_over_r();
    magnitude =
        neg_mul_add(power, growth, kExpScale - power) / mul_add(power, growth, kExpScale + power);
    scaled_decay = mul_add(power, growth, power);
  }
};

/// tanh(x) within 3 ULP.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V tanh(Floats<P> x) {
  return copy_sign_to_magnitude(HyperbolicTangent<V>(x).magnitude, x);
}

/// 1 - tanh(x)^2 = d (1 + tanh|x|)^2, which does not cancel.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V tanh_derivative(Floats<P> x) {
  const HyperbolicTangent<V> tangent(x);
  const V t = tangent.magnitude;
  return tangent.scaled_decay * mul_add(t, mul_add(t, 1 / kExpScale, 2 / kExpScale), 1 / kExpScale);
}

/// erf(x) within 4 ULP, as 1 - 2^(|x| p(|x|)).
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V erf(Floats<P> x) {
  constexpr float kSaturated = 4;  // From here the result rounds to 1.
  constexpr auto kSlope = fit_weighted<(V::kSingle ? 8 : 5)>(
      [](double a) { return kLog2e * (compute_log(compute_scaled_erfc(a)) / a - a); },
      [](double a) { return a / (compute_exp(a * a) / compute_scaled_erfc(a) - 1); }, 0,
      kSaturated);
  constexpr auto kExp = fit<(V::kSingle ? 6 : 4)>(exp2m1_over_x, -0.5, 0.5);
  const V magnitude = clamp_above(abs(x), kSaturated);
  const V slope = evaluate(kSlope, magnitude);
  const Rounded<V> k(magnitude, slope);
  const V f = mul_sub(magnitude, slope, k.value());
  const V power = k.scale(1.0f);
  return copy_sign_to_magnitude(neg_mul_add(power * f, evaluate(kExp, f), 1.0f - power), x);
}

}  // namespace tilewise::simd::TILEWISE_ISA
