// What the vocabulary's functions are built from: bit fields, rounding and polynomials.
#pragma once

#include <bit>
#include <limits>

#include "kernels/simd/approximation.h"
#include "kernels/simd/pack-inl.h"
#include "tilewise/formula.h"

namespace tilewise::simd::TILEWISE_ISA {

using Bits = Pack<std::uint32_t>;

inline constexpr int kMantissaBits = 23;
inline constexpr std::uint32_t kOneBits = std::bit_cast<std::uint32_t>(1.0f);

template <class To, class From>
TILEWISE_INLINE To reinterpret(From from) {
  using T = typename To::Lane;
  return TILEWISE_EACH(Parts<T>, hn::BitCast(Tag<T>(), from.part[i]));
}

TILEWISE_INLINE float float_from_bits(std::uint32_t bits) {
  return __builtin_bit_cast(float, bits);
}

template <class V>
TILEWISE_INLINE auto bits(V x) {
  return reinterpret<Pack<hwy::MakeUnsigned<typename V::Lane>>>(x);
}

template <int Shift, class T>
TILEWISE_INLINE Pack<T> shift_left(Pack<T> x) {
  return TILEWISE_EACH(Parts<T>, hn::ShiftLeft<Shift>(x.part[i]));
}

template <int Shift, class T>
TILEWISE_INLINE Pack<T> shift_right(Pack<T> x) {
  return TILEWISE_EACH(Parts<T>, hn::ShiftRight<Shift>(x.part[i]));
}

/// all(x < limit), with one comparison for all the parts.
TILEWISE_INLINE bool are_all_below(Bits x, std::uint32_t limit) {
  const Tag<std::uint32_t> d;
  for (int i = 1; i < kParts; ++i) x.part[0] = hn::Max(x.part[0], x.part[i]);
  return hn::AllTrue(d, x.part[0] < hn::Set(d, limit));
}

/// all(abs(x) < limit)
template <class V>
TILEWISE_INLINE bool are_all_within(V x, float limit) {
  return are_all_below(bits(abs(x)), __builtin_bit_cast(std::uint32_t, limit));
}

/// Whether every lane is positive, normal and finite.
template <class V>
TILEWISE_INLINE bool are_all_positive_normal(V x) {
  constexpr std::uint32_t kMinNormalBits = 1U << kMantissaBits;
  return are_all_below(bits(x) - kMinNormalBits, 254 * kMinNormalBits);
}

/// select(signbit(x), negative, positive), in one instruction on AVX2.
template <class V>
TILEWISE_INLINE V select_by_sign(V x, V negative, V positive) {
  return TILEWISE_EACH(Parts<float>,
                       hn::IfNegativeThenElse(x.part[i], negative.part[i], positive.part[i]));
}

/// copysign, for a magnitude whose sign bit is clear.
template <class V>
TILEWISE_INLINE V copy_sign_to_magnitude(V magnitude, V sign) {
  return TILEWISE_EACH(Parts<float>, hn::CopySignToAbs(magnitude.part[i], sign.part[i]));
}

// min and max for a limit that is not NaN. On x86 each is one instruction, which returns its second
// operand if that is NaN.

template <class V>
TILEWISE_INLINE V clamp_above(V x, float limit) {
  return HWY_ARCH_X86 ? native_min(limit, x) : min(limit, x);
}

template <class V>
TILEWISE_INLINE V clamp_below(V x, float limit) {
  return HWY_ARCH_X86 ? native_max(limit, x) : max(limit, x);
}

/// a * b + c, with an exact product even where the processor has no fused multiply-add.
template <class V>
TILEWISE_INLINE V fused_mul_add(V a, V b, V c) {
  if constexpr (HWY_NATIVE_FMA) return mul_add(a, b, c);
  return generate<Parts<float>>([&](int i) {
    const Tag<double> wide;
    const hn::Half<Tag<float>> half;
    const auto lower = [&](V x) { return hn::PromoteLowerTo(wide, x.part[i]); };
    const auto upper = [&](V x) { return hn::PromoteUpperTo(wide, x.part[i]); };
    return hn::Combine(Tag<float>(), hn::DemoteTo(half, hn::MulAdd(upper(a), upper(b), upper(c))),
                       hn::DemoteTo(half, hn::MulAdd(lower(a), lower(b), lower(c))));
  });
}

/// Horner's rule, over every Step-th coefficient from First.
template <int First = 0, int Step = 1, class V, int Terms>
TILEWISE_INLINE V evaluate(const Polynomial<Terms>& polynomial, V x) {
  const V coefficient = static_cast<typename V::Lane>(polynomial.coefficients[First]);
  if constexpr (First + Step >= Terms) {
    return coefficient;
  } else {
    return mul_add(evaluate<First + Step, Step>(polynomial, x), x, coefficient);
  }
}

/// One more multiplication than `evaluate`, in two chains of half the length.
template <class V, int Terms>
TILEWISE_INLINE V evaluate_in_halves(const Polynomial<Terms>& polynomial, V x) {
  return mul_add(evaluate<1, 2>(polynomial, x * x), x, evaluate<0, 2>(polynomial, x * x));
}

/// A number with more precision than one V has: high + low.
template <class V>
struct Sum {
  V high;
  V low;
};

/// A positive normal number as mantissa * 2^exponent.
template <class V>
struct Decomposed {
  V mantissa;
  V exponent;
  Bits position;  // The exponent's field, over how far the mantissa is into its range.
};

/// Puts the mantissa in [min_mantissa, 2 min_mantissa).
template <class V>
TILEWISE_INLINE Decomposed<V> decompose(V x, float min_mantissa) {
  const Bits position = bits(x) - __builtin_bit_cast(std::uint32_t, min_mantissa);
  const auto exponent = shift_right<kMantissaBits>(reinterpret<Pack<std::int32_t>>(position));
  return {reinterpret<V>(bits(x) - (position & ~0U << kMantissaBits)),
          TILEWISE_EACH(Parts<float>, hn::ConvertTo(Tag<float>(), exponent.part[i])), position};
}

/// a * b to the nearest multiple of 2^-FractionBits. Adding a large constant does the rounding,
/// and leaves the multiple as an integer in the sum's lowest bits.
template <class V, int FractionBits = 0>
struct Rounded {
  using T = typename V::Lane;
  static constexpr int kShift = std::numeric_limits<T>::digits - 1 - FractionBits;
  static constexpr T kShifter = T{1.5} * static_cast<T>(std::uint64_t{1} << kShift);

  V shifted;

  TILEWISE_INLINE Rounded(V a, V b) : shifted(mul_add(a, b, kShifter)) {}

  TILEWISE_INLINE V value() const { return shifted - kShifter; }

  /// The value in fixed point, with its whole part in the exponent's field.
  TILEWISE_INLINE auto as_exponent() const { return shift_left<kShift>(bits(shifted)); }

  /// x * 2^value, for a whole value and a normal result.
  TILEWISE_INLINE V scale(V x) const { return reinterpret<V>(bits(x) + as_exponent()); }
};

/// The float whose exponent field is the lowest bits of x.
template <class V>
TILEWISE_INLINE V biased_exp2(V x) {
  return reinterpret<V>(shift_left<kMantissaBits>(bits(x)));
}

/// x * 2^k for a whole k with |k| <= 252, through overflow and underflow.
template <class V>
TILEWISE_INLINE V scale_widely(V x, V k) {
  const Rounded<V> half(k, 0.5f);
  return x * half.scale(1.0f) * Rounded<V>(k - half.value(), 1.0f).scale(1.0f);
}

}  // namespace tilewise::simd::TILEWISE_ISA
