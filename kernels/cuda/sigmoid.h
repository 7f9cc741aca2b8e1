// sigmoid and tanh. Each shares its exponential and its reciprocal with its derivative, once the
// compiler has merged equal expressions.
#pragma once

#include "kernels/cuda/exp_log.h"

namespace tilewise::cuda {

/// a / b without the special cases of IEEE division, for a b far from overflow and underflow.
TILEWISE_DEVICE float divide_by_normal(float a, float b) {
  const float reciprocal = approximate_reciprocal(b);
  const float quotient = a * reciprocal;
  if constexpr (!kWritesFloat32) return quotient;
  return fmaf(fmaf(-quotient, b, a), reciprocal, quotient);
}

/// 1 / (1 + e^-x) within 3 ULP, down to the subnormals.
TILEWISE_DEVICE float sigmoid(float x) {
  const float decay = exp(-fabsf(x));
  return divide_by_normal(x < 0 ? decay : 1, decay + 1);
}

TILEWISE_DEVICE float sigmoid_derivative(float x) {
  const float decay = exp(-fabsf(x));
  return divide_by_normal(divide_by_normal(decay, decay + 1), decay + 1);
}

/// tanh|x| = (1 - d) / (1 + d), where d = e^(-2|x|).
struct HyperbolicTangent {
  static constexpr float kScale = 0x1p40f;  // Keeps d normal.

  float magnitude;
  float scaled_decay;  // d * kScale

  TILEWISE_DEVICE explicit HyperbolicTangent(float x) {
    const float a = fabsf(x);
    if constexpr (kWritesFloat32) {
      const Reduced reduced(a > 55 ? -110 : -2 * a);
      const float power = add_to_exponent(kScale, reduced.k);
      const float growth = fmaf(reduced.r * reduced.r, evaluate_exp_tail(reduced.r), reduced.r);
      magnitude = divide_by_normal(fmaf(-power, growth, kScale - power),
                                   fmaf(power, growth, kScale + power));
      scaled_decay = fmaf(power, growth, power);
    } else {
      scaled_decay = approximate_exp2(fmaf(a, float(-2 * kLog2e), 40));
      // Near 0, 1 - d would magnify the rounding of that exponent.
      const float series = fmaf(a * a * a, fmaf(a * a, 2 / 15.0f, -1 / 3.0f), a);
      magnitude =
          a < 0.2f ? series : divide_by_normal(kScale - scaled_decay, kScale + scaled_decay);
    }
  }
};

/// tanh(x) within 3 ULP.
TILEWISE_DEVICE float tanh(float x) { return copysignf(HyperbolicTangent(x).magnitude, x); }

/// 1 - tanh(x)^2 = d (1 + tanh|x|)^2, which does not cancel.
TILEWISE_DEVICE float tanh_derivative(float x) {
  constexpr float kUnscale = 1 / HyperbolicTangent::kScale;
  const HyperbolicTangent tangent(x);
  const float t = tangent.magnitude;
  return tangent.scaled_decay * fmaf(t, fmaf(t, kUnscale, 2 * kUnscale), kUnscale);
}

}  // namespace tilewise::cuda
