// exp, pow1pm1 and over_cosh by the CPU engine's methods, and the functions for which CUDA's math
// library meets our bounds.
#pragma once

#include "kernels/cuda/numerics.h"

namespace tilewise::cuda {

TILEWISE_DEVICE float expm1(float x) { return expm1f(x); }
TILEWISE_DEVICE float log(float x) { return logf(x); }
TILEWISE_DEVICE float log1p(float x) { return log1pf(x); }
TILEWISE_DEVICE float rsqrt(float x) { return rsqrtf(x); }
TILEWISE_DEVICE float erf(float x) { return erff(x); }
TILEWISE_DEVICE float sin(float x) { return sinf(x); }
TILEWISE_DEVICE float cos(float x) { return cosf(x); }
TILEWISE_DEVICE float floor(float x) { return floorf(x); }
TILEWISE_DEVICE float ceil(float x) { return ceilf(x); }
TILEWISE_DEVICE float round(float x) { return rintf(x); }
TILEWISE_DEVICE float biased_exp2(float x) { return float_from_bits(__float_as_uint(x) << 23); }

/// x = k ln(2) + r, with |r| just over ln(2) / 2 at most, for |x| < 300.
struct Reduced {
  int k;
  float r;

  TILEWISE_DEVICE explicit Reduced(float x) {
    // Its product with k is exact.
    constexpr float kLn2High = static_cast<int>(kLn2 * 0x1p15) * 0x1p-15f;
    const Rounded rounded(x, float(kLog2e));
    k = rounded.integer;
    r = fmaf(rounded.value, float(kLn2High - kLn2), fmaf(rounded.value, -kLn2High, x));
  }

  /// e^(r + low) - 1, for a `low` the size of a rounding error.
  TILEWISE_DEVICE float compute_expm1(float low) const {
    return r + fmaf(r, fmaf(r, evaluate_exp_tail(r), low), low);
  }

  /// cosh(exponent ln(2) + r).
  TILEWISE_DEVICE float compute_cosh(int exponent) const {
    const float r2 = r * r;
    const float even = evaluate_cosh_tail(r2);
    const float sinh = fmaf(r2 * r, evaluate_sinh_tail(r2), r);
    const float up = add_to_exponent(0.5f, exponent);
    const float down = add_to_exponent(0.5f, -exponent);
    return up + fmaf(up, fmaf(r2, even, sinh), fmaf(down, fmaf(r2, even, -sinh), down));
  }
};

/// e^x within 1.5 ULP. CUDA's expf has 2.
TILEWISE_DEVICE float exp(float x) {
  if constexpr (!kWritesFloat32) {
    // Squaring reaches the subnormals, which bfloat16 has.
    const float root = approximate_exp2(x * float(kLog2e / 2));
    return root * root;
  }
  const Reduced reduced(fminf(fmaxf(x, -110.0f), 110.0f));
  const float mantissa = fmaf(reduced.r, evaluate_expm1_over_x(reduced.r), 1.0f);
  return x == x ? scale_widely(mantissa, reduced.k) : x;
}

TILEWISE_DEVICE float compute_expm1_of_sum(Sum x) {
  if (!(x.high < 80)) return exp(x.high);
  const Reduced reduced(fmaxf(x.high, -80.0f));
  const float power = add_to_exponent(1, reduced.k);
  return fmaf(power, reduced.compute_expm1(x.high > -80 ? x.low : 0), power - 1);
}

TILEWISE_DEVICE Sum compute_log1p_as_sum(float x) {
  // 1 + x = 2^k (1 + f). The sum is rounded, so it gives only k, and f comes from x itself.
  const int k = Decomposed(x + 1).exponent;
  const float inverse_power = fmaxf(add_to_exponent(1, -k), 0.0f);  // k = 128 wraps to -inf.
  const float f = add_to_exponent(x, -k) + (inverse_power - 1);
  if (x > -1 && x < get_infinity()) {
    return {fmaf(float(k), float(kLn2), f), f * f * evaluate_log_tail(f)};
  }
  return {x > 0 ? x : (x == -1 ? -get_infinity() : get_nan()), 0};
}

/// (1 + x)^p - 1, within 3 ULP for x >= 0 > p.
TILEWISE_DEVICE float pow1pm1(float x, float p) {
  const Sum log = compute_log1p_as_sum(x);
  const float product = (log.high + log.low) * p;
  return compute_expm1_of_sum({product, fmaf(p, log.low, fmaf(p, log.high, -product))});
}

/// Powers of two past 2^100 move to the numerator. Beyond 200, the largest float gives 0.
TILEWISE_OUT_OF_LINE float divide_by_large_cosh(float numerator, float magnitude) {
  const Reduced reduced(fminf(magnitude, 200.0f));
  const int kept = reduced.k < 100 ? reduced.k : 100;
  return scale_widely(numerator, kept - reduced.k) /
         (magnitude < get_infinity() ? reduced.compute_cosh(kept) : magnitude);
}

/// numerator / cosh(x) within 3 ULP, also where cosh(x) overflows.
TILEWISE_DEVICE float over_cosh(float numerator, float x) {
  const float magnitude = fabsf(x);
  if (!(magnitude < 64)) return divide_by_large_cosh(numerator, magnitude);
  if constexpr (!kWritesFloat32) {
    const float decay = approximate_exp2(magnitude * float(-kLog2e));
    return numerator * (decay * approximate_reciprocal(fmaf(decay * 0.5f, decay, 0.5f)));
  }
  const Reduced reduced(magnitude);
  return numerator / reduced.compute_cosh(reduced.k);
}

}  // namespace tilewise::cuda
