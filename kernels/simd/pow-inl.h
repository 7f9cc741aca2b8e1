// The vocabulary's pow, scaled_pow, pow_of_sum and power. Which method serves an element depends on
// that element and the exponent alone, never on its neighbours.
//
// A `log_offset` is added to log2(x), and stands for bits of x past those of a float.
#pragma once

#include "kernels/simd/pow_table-inl.h"

namespace tilewise::simd::TILEWISE_ISA {

inline constexpr float kRootHalf = 0.70710678f;

/// x^p within 2^-15, for |p| <= 8 and |log2 x| < p.safe_binades.
template <class V>
TILEWISE_INLINE V pow_by_polynomial(V x, const Exponent& p) {
  constexpr auto kLog = fit<6>(log2p1_over_x, kRootHalf - 1, 2 * kRootHalf - 1);
  constexpr auto kExp = fit<4>(exp2m1_over_x, -0.5, 0.5);
  const Decomposed<V> parts = decompose(x, kRootHalf);
  const V r = parts.mantissa - 1.0f;
  const V log = mul_add(r, evaluate(kLog, r), parts.exponent);
  const Rounded<V> k(log, p.high);
  const V f = mul_sub(log, p.high, k.value());
  return k.scale(mul_add(f, evaluate(kExp, f), 1.0f));
}

/// scale * x^p within 0.6 ULP, for any positive finite x and any p = p.high + p.low but NaN.
template <class V>
TILEWISE_INLINE V pow_in_double(V scale, V x, V log_offset, Sum<V> p) {
  using Doubles = Pack<double>;
  // log2(m) = 2 atanh(s) / ln(2), where s = (m - 1) / (m + 1).
  constexpr auto kLog =
      fit<5>([](double s2) { return 2 * kLog2e * log_series(s2, 1, 2); }, 0, 0.0295);
  constexpr auto kExp = fit<7>(exp2m1_over_x, -0.5, 0.5);

  const auto subnormal = x < 0x1p-126f;
  const Decomposed<V> parts = decompose(x * select(subnormal, 0x1p23f, V(1.0f)), kRootHalf);
  const V exponent = parts.exponent - select(subnormal, 23.0f, V(0.0f));
  // Past 2^40 all exponents give the same results, and a finite one spares 1^inf a special case.
  p.high = native_min(native_max(p.high, -0x1p40f), 0x1p40f);
  const auto half_of_lanes = [&](auto promote) TILEWISE_INLINE_LAMBDA {
    const auto widen = [&](V v) TILEWISE_INLINE_LAMBDA -> Doubles {
      return TILEWISE_EACH(Parts<double>, promote(v.part[i]));
    };
    const Doubles m = widen(parts.mantissa);
    const Doubles s = (m - 1.0) / (m + 1.0);
    const Doubles log =
        mul_add(s, evaluate_in_halves(kLog, s * s), widen(exponent) + widen(log_offset));
    const Doubles wide_p = widen(p.high) + widen(p.low);
    const Doubles y = native_min(native_max(log * wide_p, -400.0), 400.0);
    const Rounded<Doubles> k(y, 1.0);
    const Doubles f = y - k.value();
    return widen(scale) * k.scale(mul_add(f, evaluate_in_halves(kExp, f), 1.0));
  };
  const Doubles lower = half_of_lanes(
      [](auto v) TILEWISE_INLINE_LAMBDA { return hn::PromoteLowerTo(Tag<double>(), v); });
  const Doubles upper = half_of_lanes(
      [](auto v) TILEWISE_INLINE_LAMBDA { return hn::PromoteUpperTo(Tag<double>(), v); });
  const hn::Half<Tag<float>> half;
  return TILEWISE_EACH(Parts<float>, hn::Combine(Tag<float>(), hn::DemoteTo(half, upper.part[i]),
                                                 hn::DemoteTo(half, lower.part[i])));
}

/// The fastest method for V's precision and the exponent, and the bases that it serves.
template <class V>
struct FastPow {
  static constexpr float kPolynomialLimit = V::kSingle ? 0 : 8;
  static constexpr float kLimit = HWY_NATIVE_FMA ? kTableLimit : kPolynomialLimit;
  static constexpr bool kExists = kLimit > 0;

  TILEWISE_INLINE static auto is_in_range(V x, const Exponent& p) {
    const std::uint32_t radius =
        __builtin_fabsf(p.high) <= kLimit ? p.safe_binades << kMantissaBits : 0;
    return bits(x) - (kOneBits - radius) < 2 * radius;
  }

  TILEWISE_INLINE static V pow(V x, V log_offset, const Exponent& p) {
    const bool by_polynomial =
        kLimit == kPolynomialLimit || (!V::kSingle && __builtin_fabsf(p.high) <= kPolynomialLimit);
    return by_polynomial ? pow_by_polynomial(x, p) : pow_by_table(x, log_offset, p);
  }
};

/// Any base and any exponent. Zeros and negative bases are common, and cost only the selects.
template <class V>
[[gnu::noinline, gnu::flatten]] V scaled_pow_with_special_values(const V& scale, const V& x,
                                                                 const V& log_offset,
                                                                 const Exponent& p) {
  if (p.high == 0) return scale;
  if (__builtin_isnan(p.high)) return select(x == 1.0f, scale, kNaN);

  const V magnitude = abs(x);
  const auto regular = (magnitude > 0.0f) & (magnitude < kInfinity);
  const V signed_scale = p.odd ? scale * copysign(V(1.0f), x) : scale;
  const Sum<V> exponent{p.high, __builtin_fabsf(p.high) < 0x1p40f ? p.low : 0};
  V result;
  if constexpr (FastPow<V>::kExists) {
    const auto in_range = FastPow<V>::is_in_range(magnitude, p);
    const Mask<float> fast =
        TILEWISE_EACH(Mask<float>, hn::RebindMask(Tag<float>(), in_range.part[i]));
    result = any(fast) ? signed_scale * FastPow<V>::pow(magnitude, log_offset, p) : magnitude;
    if (any(regular & !fast))
      result = select(fast, result, pow_in_double(signed_scale, magnitude, log_offset, exponent));
  } else {
    result = pow_in_double(signed_scale, magnitude, log_offset, exponent);
  }
  if (!p.whole) result = select(x < 0.0f, kNaN, result);
  // 0, infinity and NaN are their own powers, or their reciprocals'.
  const V limit = p.high > 0
                      ? magnitude
                      : select(magnitude == 0.0f, kInfinity, select(x == x, 0.0f, magnitude));
  return select(regular, result, signed_scale * limit);
}

template <class V>
TILEWISE_INLINE V general_pow(V scale, V x, V log_offset, const Exponent& p) {
  if constexpr (FastPow<V>::kExists) {
    if (HWY_LIKELY(all(FastPow<V>::is_in_range(x, p))))
      return scale * FastPow<V>::pow(x, log_offset, p);
  }
  // Copies, so that only this path needs the originals in memory.
  return scaled_pow_with_special_values(V(scale), V(x), V(log_offset), Exponent(p));
}

inline constexpr float kNoOffset = -0.0f;  // The compiler drops an addition of -0, but not of +0.

/// x^p within 1 ULP, with every special value of C99 pow.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V pow(Floats<P> x, const Exponent& p) {
  return general_pow<V>(1.0f, x, kNoOffset, p);
}

/// scale * x^p within 2.5 ULP, also where x^p alone would overflow or underflow.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V scaled_pow(Floats<P> scale, Floats<P> x, const Exponent& p) {
  return general_pow<V>(scale, x, kNoOffset, p);
}

/// (a + b)^p within 1 ULP for a, b >= 0 and |p| <= 2, as if the sum were not rounded.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V pow_of_sum(Floats<P> a, Floats<P> b, const Exponent& p) {
  const V sum = a + b;
  if constexpr (!V::kSingle) return pow(sum, p);
  const V lost = native_min(a, b) - (sum - native_max(a, b));
  return general_pow<V>(1.0f, sum, lost / sum * static_cast<float>(kLog2e), p);
}

/// x^y within 1 ULP, with every special value of C99 pow.
template <Precision P, class V = Floats<P>>
[[gnu::noinline, gnu::flatten]] V power(const Floats<P>& x, const Floats<P>& y) {
  const V magnitude = abs(x);
  const V finite = pow_in_double<V>(1.0f, magnitude, kNoOffset, {y, kNoOffset});
  if (HWY_LIKELY(are_all_positive_normal(x) && all(y == y))) return finite;

  const V limit = select(y > 0.0f, magnitude, 1.0f / magnitude);
  const auto is_regular = (magnitude > 0.0f) & (magnitude < kInfinity);
  const auto is_integer = floor(y) == y;
  const auto is_odd = is_integer & (floor(y * 0.5f) < y * 0.5f);
  V result = select(is_regular, finite, limit);
  result = select(is_odd, copysign(result, x), result);
  result = select((is_regular & (x < 0.0f) & !is_integer) | !(y == y), kNaN, result);
  return select((x == 1.0f) | (y == 0.0f), 1.0f, result);
}

}  // namespace tilewise::simd::TILEWISE_ISA
