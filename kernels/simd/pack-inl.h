// A value of several Highway vectors, and its arithmetic.
//
// Headers named -inl.h are compiled once for each instruction set, in the namespace TILEWISE_ISA.
#pragma once

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>
#include <utility>

#define TILEWISE_INLINE [[gnu::always_inline]] inline

// GCC inlines no other lambda into a TILEWISE_INLINE function, and would optimize it again at each
// of that function's calls, which doubles a kernel's compile time.
#define TILEWISE_INLINE_LAMBDA __attribute__((always_inline))

namespace tilewise::simd::TILEWISE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;

// Vectors in a value. Their instructions alternate, which hides each one's latency, and each pair
// narrows to one full vector of 16-bit results. On Zen 5, 4 beats 2 by up to a fifth on powers.
inline constexpr int kParts = 4;
inline constexpr int kVectorLanes = HWY_LANES(float);
inline constexpr int kLanes = kParts * kVectorLanes;

/// The result for which functions must be accurate: float32, or a 16-bit type.
enum class Precision { single, half };

template <class Result, class F, int... I>
TILEWISE_INLINE Result generate(F f, std::integer_sequence<int, I...>) {
  return Result{{f(I)...}};
}

/// Builds a Result from f(part number).
template <class Result, class F>
TILEWISE_INLINE Result generate(F f) {
  return generate<Result>(f, std::make_integer_sequence<int, kParts>());
}

// Evaluates an expression in `i` for each part.
#define TILEWISE_EACH(Result, ...) \
  generate<Result>([&]([[maybe_unused]] int i) TILEWISE_INLINE_LAMBDA { return __VA_ARGS__; })

template <class T>
struct Mask {
  hn::Mask<Tag<T>> part[kParts];

  TILEWISE_INLINE friend Mask operator&(Mask a, Mask b) {
    return TILEWISE_EACH(Mask, hn::And(a.part[i], b.part[i]));
  }
  TILEWISE_INLINE friend Mask operator|(Mask a, Mask b) {
    return TILEWISE_EACH(Mask, hn::Or(a.part[i], b.part[i]));
  }
  TILEWISE_INLINE friend Mask operator!(Mask a) { return TILEWISE_EACH(Mask, hn::Not(a.part[i])); }

  TILEWISE_INLINE friend bool all(Mask a) {
    for (int i = 1; i < kParts; ++i) a.part[0] = hn::And(a.part[0], a.part[i]);
    return hn::AllTrue(Tag<T>(), a.part[0]);
  }
  TILEWISE_INLINE friend bool any(Mask a) {
    for (int i = 1; i < kParts; ++i) a.part[0] = hn::Or(a.part[0], a.part[i]);
    return !hn::AllFalse(Tag<T>(), a.part[0]);
  }
};

template <class T>
struct Parts {
  hn::Vec<Tag<T>> part[kParts];
};

/// Sets every bit of the lanes in `mask`, which makes them NaN.
template <class Vector, class VectorMask>
TILEWISE_INLINE Vector set_nan(Vector x, VectorMask mask) {
  return hn::Or(x, hn::VecFromMask(hn::DFromV<Vector>(), mask));
}

template <class Vector>
TILEWISE_INLINE Vector propagating_min(Vector a, Vector b) {
  return set_nan(hn::Min(a, b), hn::IsEitherNaN(a, b));
}

template <class Vector>
TILEWISE_INLINE Vector propagating_max(Vector a, Vector b) {
  return set_nan(hn::Max(a, b), hn::IsEitherNaN(a, b));
}

// GCC does not know that an AVX2 comparison intrinsic gives a mask, and would test it again.
inline constexpr bool kComparesNatively = HWY_COMPILER_GCC_ACTUAL != 0 && HWY_TARGET == HWY_AVX2;

// Before SSE4, Highway rounds through integers, which loses the sign of a zero.
inline constexpr bool kRoundsNatively = !HWY_ARCH_X86 || HWY_TARGET <= HWY_SSE4;

// The operations are friends, not templates, so that a scalar converts in any position.
#define TILEWISE_UNARY(name, op) \
  TILEWISE_INLINE friend Pack name(Pack a) { return TILEWISE_EACH(Parts<T>, op(a.part[i])); }
#define TILEWISE_ROUNDING(name, op)                             \
  TILEWISE_INLINE friend Pack name(Pack a) {                    \
    const Pack result = TILEWISE_EACH(Parts<T>, op(a.part[i])); \
    return kRoundsNatively ? result : copysign(result, a);      \
  }
#define TILEWISE_BINARY(name, op)                             \
  TILEWISE_INLINE friend Pack name(Pack a, Pack b) {          \
    return TILEWISE_EACH(Parts<T>, op(a.part[i], b.part[i])); \
  }
#define TILEWISE_COMPARISON(symbol)                                                             \
  TILEWISE_INLINE friend Mask<T> operator symbol(Pack a, Pack b) {                              \
    if constexpr (kComparesNatively && std::is_floating_point_v<T>) {                           \
      using Raw = decltype(a.part[0].raw);                                                      \
      return TILEWISE_EACH(Mask<T>, hn::Mask<Tag<T>>{Raw(a.part[i].raw symbol b.part[i].raw)}); \
    } else {                                                                                    \
      return TILEWISE_EACH(Mask<T>, a.part[i] symbol b.part[i]);                                \
    }                                                                                           \
  }

template <class T, Precision P = Precision::single>
struct Pack : Parts<T> {
  using Lane = T;
  static constexpr bool kSingle = P == Precision::single;

  Pack() = default;
  TILEWISE_INLINE Pack(Parts<T> parts) : Parts<T>(parts) {}
  TILEWISE_INLINE Pack(T scalar) : Parts<T>(TILEWISE_EACH(Parts<T>, hn::Set(Tag<T>(), scalar))) {}

  TILEWISE_UNARY(operator-, hn::Neg)
  TILEWISE_UNARY(abs, hn::Abs)
  TILEWISE_UNARY(sqrt, hn::Sqrt)
  TILEWISE_ROUNDING(floor, hn::Floor)
  TILEWISE_ROUNDING(ceil, hn::Ceil)
  TILEWISE_ROUNDING(round, hn::Round)
  TILEWISE_BINARY(operator+, hn::Add)
  TILEWISE_BINARY(operator-, hn::Sub)
  TILEWISE_BINARY(operator*, hn::Mul)
  TILEWISE_BINARY(operator/, hn::Div)
  TILEWISE_BINARY(operator&, hn::And)
  TILEWISE_BINARY(operator^, hn::Xor)
  TILEWISE_BINARY(min, propagating_min)
  TILEWISE_BINARY(max, propagating_max)
  // One instruction each. For callers that handle NaN themselves, since targets differ on it.
  TILEWISE_BINARY(native_min, hn::Min)
  TILEWISE_BINARY(native_max, hn::Max)
  TILEWISE_BINARY(copysign, hn::CopySign)
  TILEWISE_COMPARISON(==)
  TILEWISE_COMPARISON(<)
  TILEWISE_COMPARISON(<=)
  TILEWISE_COMPARISON(>)
  TILEWISE_COMPARISON(>=)

  TILEWISE_INLINE friend Pack clamp(Pack x, Pack low, Pack high) { return min(max(x, low), high); }

  /// On x86 this is two instructions, which return their second operand if either is NaN.
  TILEWISE_INLINE friend Pack clamp_to_scalars(Pack x, T low, T high) {
    if constexpr (!HWY_ARCH_X86) return clamp(x, low, high);
    if (HWY_UNLIKELY(__builtin_isunordered(low, high))) return low + high;
    if (__builtin_constant_p(low) && low == -__builtin_inff()) return native_min(high, x);
    return native_min(high, native_max(low, x));
  }

  TILEWISE_INLINE friend Mask<T> signbit(Pack x) {
    const Tag<hwy::MakeSigned<T>> d;
    const auto is_negative = [&](int i) TILEWISE_INLINE_LAMBDA {
      return hn::BitCast(d, x.part[i]) < hn::Zero(d);
    };
    return TILEWISE_EACH(Mask<T>, hn::RebindMask(Tag<T>(), is_negative(i)));
  }

  /// sqrt, but at half precision only within 2^-13, which leaves the divider to other work.
  TILEWISE_INLINE friend Pack rough_sqrt(Pack x) {
    if constexpr (!kSingle && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
      return TILEWISE_EACH(Parts<T>,
                           hn::ApproximateReciprocal(hn::ApproximateReciprocalSqrt(x.part[i])));
    } else {
      return sqrt(x);
    }
  }

  /// With one division, which takes longer than all the rest.
  TILEWISE_INLINE friend Pack inverse_square(const Pack& x) {
    const Pack scale = select(abs(x) > 1.0f, 0x1p-32f, Pack(0x1p32f));
    return scale / (x * scale * x);
  }

  /// a * b + c, rounded once where the processor can.
  TILEWISE_INLINE friend Pack mul_add(Pack a, Pack b, Pack c) {
    return TILEWISE_EACH(Parts<T>, hn::MulAdd(a.part[i], b.part[i], c.part[i]));
  }
  TILEWISE_INLINE friend Pack neg_mul_add(Pack a, Pack b, Pack c) {
    return TILEWISE_EACH(Parts<T>, hn::NegMulAdd(a.part[i], b.part[i], c.part[i]));
  }
  TILEWISE_INLINE friend Pack mul_sub(Pack a, Pack b, Pack c) {
    return TILEWISE_EACH(Parts<T>, hn::MulSub(a.part[i], b.part[i], c.part[i]));
  }
  TILEWISE_INLINE friend Pack select(Mask<T> mask, Pack yes, Pack no) {
    return TILEWISE_EACH(Parts<T>, hn::IfThenElse(mask.part[i], yes.part[i], no.part[i]));
  }
};

#undef TILEWISE_UNARY
#undef TILEWISE_ROUNDING
#undef TILEWISE_BINARY
#undef TILEWISE_COMPARISON

/// What a formula computes on.
template <Precision P>
using Floats = Pack<float, P>;

}  // namespace tilewise::simd::TILEWISE_ISA
