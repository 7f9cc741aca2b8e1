// The vocabulary's sin and cos.
#pragma once

#include "kernels/simd/numerics-inl.h"

namespace tilewise::simd::TILEWISE_ISA {

// Each product of a piece of pi / 2 and a quadrant number must be exact.
inline constexpr float kMaxFastAngle = HWY_NATIVE_FMA ? 0x1p20f : 0x1p12f;
inline constexpr int kHalfPiPieceCount = HWY_NATIVE_FMA ? 3 : 5;
inline constexpr auto kHalfPi = split_half_pi<kHalfPiPieceCount>(HWY_NATIVE_FMA ? 24 : 12);

/// sin(x + kQuadrants pi / 2), for 0 <= x < kMaxFastAngle.
template <std::uint32_t kQuadrants, class V>
TILEWISE_INLINE V compute_shifted_sin(V x) {
  constexpr double kMaxSquare = 0.69;  // Above (pi / 4)^2, since 2 / pi is rounded.
  constexpr auto kSin = fit<(V::kSingle ? 3 : 2)>(sin_tail, 0, kMaxSquare);
  constexpr auto kCos = fit<(V::kSingle ? 4 : 3)>(cos_tail, 0, kMaxSquare);
  const Rounded<V> k(x, static_cast<float>(2 / std::numbers::pi));
  V r = x;
  HWY_UNROLL(5)
  for (const float piece : kHalfPi.pieces) r = neg_mul_add(k.value(), piece, r);
  const V square = r * r;
  const V sine = mul_add(r * square, evaluate(kSin, square), r);
  const V cosine = mul_add(square, evaluate(kCos, square), 1.0f);
  const Bits quadrant = bits(k.shifted) + kQuadrants;
  const V result = select_by_sign(reinterpret<V>(shift_left<31>(quadrant)), cosine, sine);
  return result ^ (reinterpret<V>(shift_left<30>(quadrant)) & -0.0f);
}

/// Replaces the result of each lane whose angle is too large with that of the C library.
template <bool kIsCosine, class V>
[[gnu::noinline, gnu::cold]] V recompute_large_angles(const V& x, const V& result) {
  float angles[kLanes];
  float results[kLanes];
  __builtin_memcpy(angles, &x, sizeof angles);
  __builtin_memcpy(results, &result, sizeof results);
  for (int i = 0; i < kLanes; ++i) {
    if (__builtin_fabsf(angles[i]) < kMaxFastAngle) continue;
    results[i] =
        static_cast<float>(kIsCosine ? __builtin_cos(angles[i]) : __builtin_sin(angles[i]));
  }
  return TILEWISE_EACH(Parts<float>, hn::LoadU(Tag<float>(), results + i * kVectorLanes));
}

/// sin(x) within 2.5 ULP, for any x.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V sin(Floats<P> x) {
  const V result = compute_shifted_sin<0>(abs(x)) ^ (x & -0.0f);
  if (HWY_LIKELY(are_all_within(x, kMaxFastAngle))) return result;
  return recompute_large_angles<false>(V(x), V(result));  // Copies, so only this path spills.
}

/// cos(x) within 2.5 ULP, for any x.
template <Precision P, class V = Floats<P>>
TILEWISE_INLINE V cos(Floats<P> x) {
  const V result = compute_shifted_sin<1>(abs(x));
  if (HWY_LIKELY(are_all_within(x, kMaxFastAngle))) return result;
  return recompute_large_angles<true>(V(x), V(result));
}

}  // namespace tilewise::simd::TILEWISE_ISA
