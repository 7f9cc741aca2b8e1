// pow, scaled_pow, pow_of_sum and power in float32 arithmetic, which carries the logarithm as a sum
// of two floats. A `log_offset` is added to log2(x), and stands for bits of x past those of a
// float.
#pragma once

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/numerics.h"

namespace tilewise::cuda {

/// log2(x), from log2(m) = c (s + s^3 / 3 + s^5 / 5 + ...), where s = (m - 1) / (m + 1) and c = 2 /
/// ln(2). The term in s is a sum of two floats, and so is that in s^3 if kIsPrecise.
template <bool kIsPrecise>
TILEWISE_DEVICE Sum compute_log2(Decomposed x) {
  constexpr double kSlope = 2 * kLog2e;
  const float f = x.mantissa - 1;
  const float reciprocal = approximate_reciprocal(x.mantissa + 1);
  const float s = f * reciprocal;
  const float s_low = fmaf(-s, f, fmaf(-2.0f, s, f)) * reciprocal;
  const float s2 = s * s;

  const float k = float(x.exponent);
  const float high = fmaf(s, float(kSlope), k);
  const float correction = fmaf(s, float(kSlope - float(kSlope)), s_low * float(kSlope));
  const float low = fmaf(s, float(kSlope), k - high) + correction;
  if constexpr (!kIsPrecise) {
    return {high, fmaf(s2, fmaf(s, evaluate_log2_from_cube(s2), correction), low)};
  }
  constexpr double kThird = kSlope / 3;
  const float cube = s2 * s;
  const float cube_low = fmaf(fmaf(s, s, -s2), s, fmaf(s2, s, -cube));
  const float sum = fmaf(cube, float(kThird), high);
  float rest = fmaf(cube, float(kThird), high - sum) + low;
  rest = fmaf(cube_low, float(kThird), fmaf(cube, float(kThird - float(kThird)), rest));
  rest = fmaf(fmaf(s2, s2, s2), s_low * float(kSlope), rest);
  return {sum, fmaf(cube * s2, evaluate_log2_from_fifth_power(s2), rest)};
}

TILEWISE_DEVICE Sum multiply(Sum log, float p_high, float p_low) {
  const float high = p_high * log.high;
  const float low = fmaf(p_high, log.low, fmaf(p_high, log.high, -high));
  return {high, fmaf(p_low, log.high, low)};
}

/// 2^y as mantissa * 2^exponent, with the mantissa near [0.7, 1.42].
struct Power {
  float mantissa;
  int exponent;

  TILEWISE_DEVICE explicit Power(Sum y) {
    const float sum = y.high + y.low;
    const Rounded k(sum, 1);
    const float f = (sum - k.value) + ((y.high - sum) + y.low);  // Only the last addition rounds.
    const float high = fmaf(f, float(kLn2), 1.0f);
    mantissa = high + fmaf(f * f, evaluate_exp2_tail(f), fmaf(f, float(kLn2), 1 - high));
    exponent = k.integer;
  }
};

/// scale * x^p for any base and any exponent.
TILEWISE_OUT_OF_LINE float compute_precise_pow(float scale, float x, float log_offset, Exponent p) {
  if (p.high == 0 || (x == 1 && log_offset == 0)) return scale;
  if (p.high != p.high) return p.high;
  const float magnitude = fabsf(x);
  if (p.power_of_minus_one < 0) scale *= copysignf(1.0f, x);
  if (!(magnitude > 0 && magnitude < get_infinity())) {
    // 0, infinity and NaN are their own powers, or their reciprocals'.
    if (p.high > 0 || x != x) return scale * magnitude;
    return scale * (magnitude == 0 ? get_infinity() : 0);
  }
  if (x < 0 && p.power_of_minus_one != p.power_of_minus_one) return get_nan();

  const bool is_subnormal = magnitude < 0x1p-126f;
  Decomposed parts(is_subnormal ? magnitude * 0x1p23f : magnitude);
  if (is_subnormal) parts.exponent -= 23;
  Sum log = compute_log2<true>(parts);
  log.low += log_offset;
  // Past 2^40 all exponents give the same results, and a finite one spares 1^inf a special case.
  Sum y = multiply(log, fminf(fmaxf(p.high, -0x1p40f), 0x1p40f), p.low);
  if (fabsf(y.high) > 300) y = {copysignf(300.0f, y.high), 0};

  // The first scaling is exact unless the result overflows or is 0, so this rounds once.
  const Power power(y);
  const int kept = power.exponent < -120 ? -120 : (power.exponent > 120 ? 120 : power.exponent);
  return scale_widely(scale, power.exponent - kept) * add_to_exponent(power.mantissa, kept);
}

TILEWISE_DEVICE float compute_pow(float scale, float x, float log_offset, Exponent p) {
  const float magnitude = fabsf(x);
  if (!(magnitude < p.fast_limit && magnitude * p.fast_limit > 1)) {
    return compute_precise_pow(scale, x, log_offset, p);
  }
  if (x < 0) scale *= p.power_of_minus_one;
  if constexpr (!kWritesFloat32) {
    return scale * approximate_exp2(p.high * approximate_log2(magnitude));
  }
  Sum log = compute_log2<false>(Decomposed(magnitude));
  log.low += log_offset;
  const Power power(multiply(log, p.high, p.low));
  return scale * add_to_exponent(power.mantissa, power.exponent);
}

inline constexpr float kNoOffset = -0.0f;  // The compiler drops an addition of -0, but not of +0.

/// scale * x^p within 2.5 ULP, also where x^p alone would overflow or underflow. With a scale of 1
/// it is within 1 ULP, and has every special value of C99 pow.
TILEWISE_DEVICE float scaled_pow(float scale, float x, Exponent p) {
  return compute_pow(scale, x, kNoOffset, p);
}

/// x^y within 1 ULP, with every special value of C99 pow.
TILEWISE_DEVICE float power(float x, float y) {
  const float sign = floorf(y * 0.5f) < y * 0.5f ? -1 : 1;
  return compute_precise_pow(1, x, kNoOffset, {y, 0, floorf(y) == y ? sign : get_nan(), 0});
}

/// (a + b)^p within 1 ULP for a, b >= 0 and |p| <= 2, as if the sum were not rounded.
TILEWISE_DEVICE float pow_of_sum(float a, float b, Exponent p) {
  const float sum = a + b;
  if constexpr (!kWritesFloat32) return scaled_pow(1, sum, p);
  const float lost = fminf(a, b) - (sum - fmaxf(a, b));
  return compute_pow(1, sum, lost / sum * float(kLog2e), p);
}

}  // namespace tilewise::cuda
