// Widening from, and rounding to, the types that tensors hold.
#pragma once

#include <type_traits>

#include "kernels/simd/pack-inl.h"
#include "tilewise/float16.h"

namespace tilewise::simd::TILEWISE_ISA {

// Ways to reach memory, a vector at a time. `first` counts lanes from the start of a pack.

struct Whole {
  bool streaming = false;

  template <class D>
  TILEWISE_INLINE auto load(D d, const hn::TFromD<D>* data, int first, hn::TFromD<D>) const {
    return hn::LoadU(d, data + first);
  }
  template <class D>
  TILEWISE_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* data, int first) const {
    if (streaming) {
      hn::Stream(v, d, data + first);
    } else {
      hn::StoreU(v, d, data + first);
    }
  }
};

/// Touches only the first `count` elements.
struct Partial {
  int count;

  template <class D>
  TILEWISE_INLINE auto load(D d, const hn::TFromD<D>* data, int first, hn::TFromD<D> fill) const {
    if (count <= first) return hn::Set(d, fill);
    return hn::LoadNOr(hn::Set(d, fill), d, data + first, count - first);
  }
  template <class D>
  TILEWISE_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* data, int first) const {
    if (count > first) hn::StoreN(v, d, data + first, count - first);
  }
};

/// bfloat16, with even elements in one vector and odd ones in the next. That takes fewer shuffles,
/// and is as good as the true order when every operand has it.
struct Interleaved : bfloat16 {};

/// bfloat16 or Interleaved, for an output that takes the upper half of each float unrounded.
template <class T>
struct Truncated : T {};

using FloatVector = hn::Vec<Tag<float>>;
using NarrowTag = hn::Rebind<std::uint16_t, Tag<float>>;

TILEWISE_INLINE FloatVector widen(hn::Vec<NarrowTag> narrow, bfloat16) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(hn::PromoteTo(Tag<std::uint32_t>(), narrow)));
}

TILEWISE_INLINE FloatVector widen(hn::Vec<NarrowTag> narrow, float16) {
  const Tag<float> d;
  auto wide = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, NarrowTag>(), narrow));
#if HWY_COMPILER_CLANG && HWY_ARCH_X86
  asm("" : "+v"(wide.raw));  // Or Clang 14 makes comparisons in float16, one lane at a time.
#endif
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64
  return wide;
#else
  // Highway's software conversion reads infinities and NaN as numbers from 2^16 up.
  const auto non_finite = hn::Ge(hn::Abs(wide), hn::Set(d, 0x1p16f));
  return hn::Or(wide, hn::IfThenElseZero(non_finite, hn::Inf(d)));
#endif
}

using NarrowPair = hn::Vec<Tag<std::uint16_t>>;

// Rounds in 16-bit lanes, which takes half the instructions of Highway's conversion and, unlike
// the processor's own, keeps subnormals.
TILEWISE_INLINE NarrowPair round_upper_halves(NarrowPair kept, NarrowPair dropped) {
  const Tag<std::uint16_t> d;
  const auto one = hn::Set(d, 1);
  const auto up = hn::Gt(hn::OrAnd(dropped, kept, one), hn::Set(d, 0x8000));
  // Saturating stops the NaN 0x7fff from carrying into -0, and Max the NaN 0xffff into +0.
  const Tag<std::int16_t> di;
  const auto before = hn::BitCast(di, kept);
  const auto after = hn::MaskedSatAddOr(before, hn::RebindMask(di, up), before, hn::Set(di, 1));
  return hn::Max(hn::BitCast(d, after), kept);
}

TILEWISE_INLINE NarrowPair narrow(FloatVector first, FloatVector second, bfloat16) {
  const Tag<std::uint16_t> d;
  return round_upper_halves(hn::ConcatOdd(d, hn::BitCast(d, second), hn::BitCast(d, first)),
                            hn::ConcatEven(d, hn::BitCast(d, second), hn::BitCast(d, first)));
}

TILEWISE_INLINE NarrowPair narrow(FloatVector first, FloatVector second, Interleaved) {
  const Tag<std::uint16_t> d;
  return round_upper_halves(hn::InterleaveOdd(d, hn::BitCast(d, first), hn::BitCast(d, second)),
                            hn::InterleaveEven(d, hn::BitCast(d, first), hn::BitCast(d, second)));
}

TILEWISE_INLINE NarrowPair narrow(FloatVector first, FloatVector second, Truncated<bfloat16>) {
  const Tag<std::uint16_t> d;
  return hn::ConcatOdd(d, hn::BitCast(d, second), hn::BitCast(d, first));
}

TILEWISE_INLINE NarrowPair narrow(FloatVector first, FloatVector second, Truncated<Interleaved>) {
  const Tag<std::uint16_t> d;
  return hn::InterleaveOdd(d, hn::BitCast(d, first), hn::BitCast(d, second));
}

TILEWISE_INLINE NarrowPair narrow(FloatVector first, FloatVector second, float16) {
  const hn::Rebind<hwy::float16_t, NarrowTag> half;
  return hn::Combine(Tag<std::uint16_t>(), hn::BitCast(NarrowTag(), hn::DemoteTo(half, second)),
                     hn::BitCast(NarrowTag(), hn::DemoteTo(half, first)));
}

TILEWISE_INLINE FloatVector round_to(FloatVector x, float16) {
  const hn::Rebind<hwy::float16_t, NarrowTag> half;
  return widen(hn::BitCast(NarrowTag(), hn::DemoteTo(half, x)), float16());
}

TILEWISE_INLINE FloatVector round_to(FloatVector x, bfloat16) {
  const Tag<std::uint32_t> d;
  const auto raw = hn::BitCast(d, x);
  const auto odd = hn::And(hn::ShiftRight<16>(raw), hn::Set(d, 1));  // A tie rounds to even.
  const auto rounded = hn::And(raw + hn::Set(d, 0x7fff) + odd, hn::Set(d, 0xffff0000));
  return set_nan(hn::BitCast(Tag<float>(), rounded), hn::IsNaN(x));
}

template <Precision P>
TILEWISE_INLINE Floats<P> round_to_float16(Floats<P> x) {
  return TILEWISE_EACH(Parts<float>, round_to(x.part[i], float16()));
}

template <Precision P>
TILEWISE_INLINE Floats<P> round_to_bfloat16(Floats<P> x) {
  return TILEWISE_EACH(Parts<float>, round_to(x.part[i], bfloat16()));
}

/// Adding and subtracting 1.5 * 2^16 times x's power of two rounds to 8 significant bits.
template <Precision P>
TILEWISE_INLINE Floats<P> rough_round_to_bfloat16(Floats<P> x) {
  return generate<Parts<float>>([&](int i) TILEWISE_INLINE_LAMBDA {
    const Tag<float> d;
    const auto limit = hn::Set(d, 0x1p110f);  // Keeps the sum from overflowing.
    const auto power = hn::Min(hn::And(x.part[i], hn::Inf(d)), limit);
    const auto shifter = hn::Set(d, 0x1.8p16f);
    return hn::NegMulAdd(power, shifter, hn::MulAdd(power, shifter, x.part[i]));
  });
}

/// Lanes that `access` leaves out hold 1, which is a rare argument of no function.
template <class T, class Access>
TILEWISE_INLINE Parts<float> load(const T* data, Access access) {
  if constexpr (std::is_same_v<T, float>) {
    return TILEWISE_EACH(Parts<float>, access.load(Tag<float>(), data, i * kVectorLanes, 1.0f));
  } else if constexpr (std::is_same_v<T, Interleaved>) {
    constexpr bfloat16 kOne{1.0f};
    const auto* raw = reinterpret_cast<const std::uint16_t*>(data);
    return generate<Parts<float>>([&](int i) TILEWISE_INLINE_LAMBDA {
      const Tag<std::uint32_t> d;
      const auto pairs = hn::BitCast(
          d, access.load(Tag<std::uint16_t>(), raw, i / 2 * 2 * kVectorLanes, kOne.bits));
      return hn::BitCast(Tag<float>(), i % 2 == 0 ? hn::ShiftLeft<16>(pairs)
                                                  : hn::And(pairs, hn::Set(d, 0xffff0000)));
    });
  } else {
    constexpr T kOne{1.0f};
    const auto* raw = reinterpret_cast<const std::uint16_t*>(data);
    return TILEWISE_EACH(Parts<float>,
                         widen(access.load(NarrowTag(), raw, i * kVectorLanes, kOne.bits), T()));
  }
}

template <class T, class Access>
TILEWISE_INLINE void store(const Parts<float>& value, T* data, Access access) {
  if constexpr (std::is_same_v<T, float>) {
    HWY_UNROLL(4)
    for (int i = 0; i < kParts; ++i) {
      access.store(value.part[i], Tag<float>(), data, i * kVectorLanes);
    }
  } else {
    HWY_UNROLL(2)
    for (int i = 0; i < kParts; i += 2) {
      access.store(narrow(value.part[i], value.part[i + 1], T()), Tag<std::uint16_t>(),
                   reinterpret_cast<std::uint16_t*>(data), i * kVectorLanes);
    }
  }
}

}  // namespace tilewise::simd::TILEWISE_ISA
