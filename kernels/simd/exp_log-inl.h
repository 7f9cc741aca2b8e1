// The vocabulary's exp, expm1, log, log1p, pow1pm1 and over_cosh. Bounds are for float32 results. A
// 16-bit result is within 0.6 ULP.
//
// Rare arguments take a branch, in which the other lanes still get the very same arithmetic: a
// result never depends on its neighbours.
#pragma once

#include "kernels/simd/numerics-inl.h"

namespace tilewise::simd::TILEWISE_ISA {

inline constexpr double kReducedLimit = 0.3467;  // Just over ln(2) / 2.
// Its product with any exponent is exact.
inline constexpr float kLn2High = static_cast<int>(kLn2 * 0x1p15) * 0x1p-15f;

// From here e^x overflows, and e^-x rounds to 0.
inline constexpr float kExpLimit = 110;

/// x = k ln(2) + r, with k whole and |r| < kReducedLimit, for |x| < 300.
template <class V>
struct Reduced {
  Rounded<V> k;
  V r;

  TILEWISE_INLINE explicit Reduced(V x) : k(x, static_cast<float>(kLog2e)) {
    if constexpr (V::kSingle || !HWY_NATIVE_FMA) {
      r = mul_add(k.value(), static_cast<float>(kLn2High - kLn2), mul_add(k.value(), -kLn2High, x));
    } else {
      r = mul_add(k.value(), static_cast<float>(-kLn2), x);
    }
  }

  /// e^r, with one term fewer than expm1_of_r, since its error is relative to 1 and not to r.
  TILEWISE_INLINE V exp_of_r() const { return mul_add(r, expm1_over_r(), 1.0f); }

  TILEWISE_INLINE V expm1_over_r() const {
    constexpr auto kSeries = fit<(V::kSingle ? 6 : 4)>([](double x) { return exp_series(x, 1); },
                                                       -kReducedLimit, kReducedLimit);
    return evaluate(kSeries, r);
  }

  /// e^(r + low) - 1, for a `low` the size of a rounding error.
  TILEWISE_INLINE V expm1_of_r(V low) const {
    constexpr auto kTail = fit<(V::kSingle ? 6 : 4)>([](double x) { return exp_series(x, 2); },
                                                     -kReducedLimit, kReducedLimit);
    if constexpr (!V::kSingle) return mul_add(r * r, evaluate(kTail, r), r);
    return r + mul_add(r, mul_add(r, evaluate(kTail, r), low), low);
  }

  /// cosh(x), for the k given.
  TILEWISE_INLINE V cosh(const Rounded<V>& whole) const {
    constexpr double kLimit = kReducedLimit * kReducedLimit;
    constexpr auto kEven =
        fit<(V::kSingle ? 3 : 2)>([](double x) { return exp_series(x, 2, 2); }, 0, kLimit);
    constexpr auto kOdd =
        fit<(V::kSingle ? 3 : 1)>([](double x) { return exp_series(x, 3, 2); }, 0, kLimit);
    const V r2 = r * r;
    const V even = evaluate(kEven, r2);  // cosh(r) = 1 + r2 * even
    const V sinh = mul_add(r2 * r, evaluate(kOdd, r2), r);
    const V up = whole.scale(0.5f);
    const V down = reinterpret<V>(bits(V(0.5f)) - whole.as_exponent());
    return up + mul_add(up, mul_add(r2, even, sinh), mul_add(down, mul_sub(r2, even, sinh), down));
  }
};

/// e^x within 1.5 ULP.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V exp(Floats<P> x) {
  if (HWY_LIKELY(are_all_within(x, 87.0f))) {  // The result is normal.
    const Reduced<V> reduced(x);
    return reduced.k.scale(reduced.exp_of_r());
  }
  const Reduced<V> reduced(clamp_to_scalars(x, -kExpLimit, kExpLimit));
  return scale_widely(reduced.exp_of_r(), reduced.k.value());
}

template <class V>
TILEWISE_INLINE V expm1_of_sum(Sum<V> x) {
  const Reduced<V> reduced(native_max(x.high, -80.0f));
  const V power = reduced.k.scale(1.0f);
  const V result =
      mul_add(power, reduced.expm1_of_r(select(x.high > -80.0f, x.low, 0.0f)), power - 1.0f);
  const auto ordinary = x.high < 80.0f;
  if (HWY_LIKELY(all(ordinary))) return result;
  return select(ordinary, result, exp(x.high));
}

inline constexpr float kMinMantissa = 0.7071f;

/// (ln(1 + f) - f) / f^2, for a mantissa 1 + f.
template <class V>
TILEWISE_INLINE V evaluate_log_tail(V f) {
  constexpr auto kTail = fit_weighted<(V::kSingle ? 8 : 5)>(
      [](double x) { return -log_series(-x, 2); }, [](double x) { return x; }, kMinMantissa - 1,
      2 * kMinMantissa - 1);
  return evaluate(kTail, f);
}

template <class V>
TILEWISE_INLINE V log_of_normal(V x, V extra_exponent) {
  const Decomposed<V> parts = decompose(x, kMinMantissa);
  const V k = parts.exponent + extra_exponent;
  const V f = parts.mantissa - 1.0f;
  if constexpr (HWY_NATIVE_FMA || !V::kSingle) {
    return mul_add(k, static_cast<float>(kLn2), mul_add(f * f, evaluate_log_tail(f), f));
  }
  const V tail = mul_add(f * f, evaluate_log_tail(f), k * static_cast<float>(kLn2 - kLn2High));
  return mul_add(k, kLn2High, f + tail);
}

/// ln(x) within 1.5 ULP.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V log(Floats<P> x) {
  // The compiler drops an addition of -0, but not of +0.
  if (HWY_LIKELY(are_all_positive_normal(x))) return log_of_normal<V>(x, -0.0f);
  const auto normal = x >= 0x1p-126f;
  const V finite = log_of_normal(select(normal, x, x * 0x1p23f), select(normal, V(0.0f), -23.0f));
  return select(x > 0.0f, select(x < kInfinity, finite, x), select(x == 0.0f, -kInfinity, V(kNaN)));
}

template <class V>
TILEWISE_INLINE Sum<V> log1p_as_sum(V x) {
  // 1 + x = 2^k (1 + f). The sum is rounded, so it gives only k, and f comes from x itself.
  const Decomposed<V> sum = decompose(x + 1.0f, kMinMantissa);
  const Bits k = sum.position & ~0U << kMantissaBits;
  const V inverse_power = native_max(reinterpret<V>(kOneBits - k), 0.0f);  // k = 128 wraps to -inf.
  const V f = reinterpret<V>(bits(x) - k) + (inverse_power - 1.0f);
  const Sum<V> log{mul_add(sum.exponent, static_cast<float>(kLn2), f),
                   f * f * evaluate_log_tail(f)};
  if (HWY_LIKELY(are_all_positive_normal(x + 1.0f))) return log;
  const auto ordinary = (x > -1.0f) & (x < kInfinity);
  const V special = select(x > 0.0f, x, select(x == -1.0f, -kInfinity, V(kNaN)));
  return {select(ordinary, log.high, special), select(ordinary, log.low, 0.0f)};
}

/// e^x - 1 within 2 ULP. A zero may have either sign.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V expm1(Floats<P> x) {
  return expm1_of_sum<V>({x, 0.0f});
}

/// ln(1 + x) within 2 ULP. A zero may have either sign.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V log1p(Floats<P> x) {
  const Sum<V> log = log1p_as_sum(x);
  return log.high + log.low;
}

/// (1 + x)^p - 1, within 3 ULP for x >= 0 > p. It is expm1(p * log1p(x)) with two roundings fewer.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V pow1pm1(Floats<P> x, float p) {
  const Sum<V> log = log1p_as_sum(x);
  const V product = (log.high + log.low) * p;
  return expm1_of_sum<V>({product, mul_add(p, log.low, mul_sub(p, log.high, product))});
}

/// numerator / cosh(x) within 3 ULP, also where cosh(x) overflows.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V over_cosh(Floats<P> numerator, Floats<P> x) {
  const V magnitude = abs(x);
  if (HWY_LIKELY(all(magnitude < 64.0f))) {
    const Reduced<V> reduced(magnitude);
    return numerator / reduced.cosh(reduced.k);
  }
  // Powers of two past 2^100 move to the numerator. Beyond 200, the largest float gives 0.
  const Reduced<V> reduced(native_min(magnitude, 200.0f));
  const Rounded<V> kept(native_min(reduced.k.value(), 100.0f), 1.0f);
  return scale_widely(numerator, kept.value() - reduced.k.value()) /
         select(magnitude < kInfinity, reduced.cosh(kept), magnitude);
}

}  // namespace tilewise::simd::TILEWISE_ISA
