// Random numbers, and the stochastic rounding that consumes them. Both are exact: they give the
// bits of kernels/program/random.h and src/program/float64.h.
#pragma once

#include "kernels/program/random.h"
#include "kernels/simd/numerics-inl.h"

namespace tilewise::simd::TILEWISE_ISA {

/// What a kernel makes of a random input's counters.
enum class RandomForm {
  uniform,
  noise,  // For add_noise: the bits of each lane are the integer floor(uniform * 2^16).
};

/// `scaled` is the counters times kCounterMultiplier, which is free where they are consecutive.
template <RandomForm kForm>
TILEWISE_INLINE Parts<float> hash_counters(Bits scaled) {
  const Bits mixed = (scaled ^ shift_right<16>(scaled)) * ir::kFirstRandomMultiplier;
  const Bits hash = (mixed ^ shift_right<15>(mixed)) * ir::kSecondRandomMultiplier;
  if constexpr (kForm == RandomForm::noise) return reinterpret<Pack<float>>(shift_right<16>(hash));
  const auto integers = reinterpret<Pack<std::int32_t>>(shift_right<8>(hash));
  const Pack<float> converted =
      TILEWISE_EACH(Parts<float>, hn::ConvertTo(Tag<float>(), integers.part[i]));
  return converted * 0x1p-24f;
}

/// The upper half of each lane is x, rounded stochastically to bfloat16.
template <Precision P>
TILEWISE_INLINE Floats<P> add_noise(Floats<P> x, Floats<P> noise) {
  const auto sum = reinterpret<Floats<P>>(bits(x) + bits(noise));
  const auto is_nan =
      hn::Or(hn::IsEitherNaN(x.part[0], x.part[1]), hn::IsEitherNaN(x.part[2], x.part[3]));
  if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_nan))) return sum;
  return TILEWISE_EACH(Parts<float>, set_nan(sum.part[i], hn::IsNaN(x.part[i])));
}

template <Precision P>
TILEWISE_INLINE Floats<P> stochastic_round_to_bfloat16(Floats<P> x, Floats<P> uniform) {
  const Floats<P> scaled = uniform * 0x1p16f;
  const Pack<std::int32_t> noise =
      TILEWISE_EACH(Parts<std::int32_t>, hn::ConvertInRangeTo(Tag<std::int32_t>(), scaled.part[i]));
  return reinterpret<Floats<P>>(bits(add_noise(x, reinterpret<Floats<P>>(noise))) & 0xffff0000U);
}

/// Counts ULPs in floating point, since a subnormal result drops any number of bits.
template <Precision P>
TILEWISE_INLINE Floats<P> stochastic_round_to_float16(Floats<P> x, Floats<P> uniform) {
  using V = Floats<P>;
  constexpr std::uint32_t kExponentMask = 0xffU << kMantissaBits;
  const V magnitude = clamp_above(abs(x), 0x1p16f);
  const V ulp = clamp_below(reinterpret<V>(bits(magnitude) & kExponentMask), 0x1p-14f) * 0x1p-10f;
  const V ulp_count = magnitude * reinterpret<V>(2 * kOneBits - bits(ulp));
  const V truncated = floor(ulp_count);
  const V carry = select(ulp_count - truncated >= 1.0f - uniform, 1.0f, V(0.0f));
  // Scaled by 2^112, a result overflows in float32 exactly if it does in float16.
  return copy_sign_to_magnitude((truncated + carry) * (ulp * 0x1p112f) * 0x1p-112f, x);
}

}  // namespace tilewise::simd::TILEWISE_ISA
