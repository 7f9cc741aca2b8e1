// Every name that a Program's statements use. Generated source defines these constants first:
//
//   V                         float or double
//   kOperandCount, kScalarWordCount, kWritesFloat32, kRowReductionCount, kStageCount
//   kReadMask, kWrittenMask   a bit for each operand, as are kSumMask, kMaxMask, and a mask for
//                             each dtype but float32, such as kFloat16Mask
//   Index, kLaneCount, kElementCount, kCapacity, kInputMask, kRowMode, kReducesColumns,
//   kHasIndirectArguments     see src/engines/cuda/variant.h
//
// It then defines `compute`, and includes one skeleton.
#pragma once

#include "kernels/cuda/exp_log.h"
#include "kernels/cuda/pow.h"
#include "kernels/cuda/sigmoid.h"
#include "kernels/cuda/storage.h"

namespace tilewise::cuda {

/// A kernel parameter that holds a T, or its address if the parameters would be too large.
template <class T, bool kIsIndirect = kHasIndirectArguments>
struct Argument {
  T value;
  TILEWISE_DEVICE const T& get() const { return value; }
};

template <class T>
struct Argument<T, true> {
  const T* address;
  TILEWISE_DEVICE const T& get() const { return *address; }
};

template <int kStage>
struct RowStage;

TILEWISE_DEVICE double double_from_bits(UInt64 bits) { return __longlong_as_double(bits); }

struct Scalars {
  float words[kScalarWordCount > 0 ? kScalarWordCount : 1];
};

/// NVRTC's time is quadratic in the number of plain loads, and a formula may have thousands.
TILEWISE_DEVICE float read_word(const Scalars& scalars, int slot) {
  if constexpr (kHasIndirectArguments) return __ldg(scalars.words + slot);
  return scalars.words[slot];
}

template <class T>
TILEWISE_DEVICE T read_scalar(const Scalars& scalars, int slot) {
  const auto read = [&](int i) { return read_word(scalars, slot + i); };
  if constexpr (sizeof(T) == sizeof(float)) {
    return read(0);
  } else if constexpr (sizeof(T) == sizeof(double)) {
    return double_from_bits(__float_as_uint(read(0)) | UInt64{__float_as_uint(read(1))} << 32);
  } else {
    return Exponent{read(0), read(1), read(2), read(3)};
  }
}

TILEWISE_DEVICE float abs(float x) { return fabsf(x); }
TILEWISE_DEVICE float copysign(float magnitude, float sign) { return copysignf(magnitude, sign); }
TILEWISE_DEVICE float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
TILEWISE_DEVICE float sqrt(float x) { return sqrtf(x); }
TILEWISE_DEVICE float min(float a, float b) { return a < b || a != a ? a : b; }
TILEWISE_DEVICE float max(float a, float b) { return a > b || a != a ? a : b; }
TILEWISE_DEVICE float select(bool mask, float yes, float no) { return mask ? yes : no; }
TILEWISE_DEVICE bool all(bool mask) { return mask; }

/// Adds the leading bits of `uniform` to the last kDroppedBits bits of x, and then clears those.
template <int kDroppedBits>
TILEWISE_DEVICE float round_mantissa_stochastically(float x, float uniform) {
  const auto addend = static_cast<unsigned>(uniform * (1 << kDroppedBits));
  return x != x ? x : float_from_bits((__float_as_uint(x) + addend) & ~0U << kDroppedBits);
}

TILEWISE_DEVICE float stochastic_round_to_bfloat16(float x, float uniform) {
  return round_mantissa_stochastically<16>(x, uniform);
}

TILEWISE_DEVICE float stochastic_round_to_float16(float x, float uniform) {
  // Subnormal float16 values are multiples of 2^-24.
  const float multiples = abs(x) * 0x1p24f;
  const float truncated = floorf(multiples);
  const float subnormal = (truncated + (multiples - truncated >= 1 - uniform ? 1 : 0)) * 0x1p-24f;
  const float normal = round_mantissa_stochastically<13>(x, uniform);
  return round_to_float16(abs(x) < 0x1p-14f ? copysign(subnormal, x) : normal);  // May overflow.
}

// The skeleton reduces what the formula stores.
TILEWISE_DEVICE V reduce_sum(V term) { return term; }
TILEWISE_DEVICE V reduce_max(V term) { return term; }

}  // namespace tilewise::cuda
