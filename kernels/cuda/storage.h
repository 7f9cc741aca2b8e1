// Loads that convert to V, and stores that round once. Loops over operands are unrolled, so every
// test of an operand's dtype is resolved by the compiler.
#pragma once

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/intrinsics.h"
#include "kernels/program/random.h"

namespace tilewise::cuda {

#ifndef TILEWISE_HAS_BFLOAT16_CONVERSION
TILEWISE_DEVICE unsigned pack_bfloat16(float low, float high) {
  const auto narrow = [](float x) {
    const unsigned bits = __float_as_uint(x);
    return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fffU;
  };
  return narrow(low) | narrow(high) << 16;
}
#endif

TILEWISE_DEVICE float round_to_float16(float x) { return widen_float16(pack_float16(x, 0)); }
TILEWISE_DEVICE float round_to_bfloat16(float x) { return __uint_as_float(pack_bfloat16(0, x)); }

/// Truncates, and sets the last bit if that was inexact. Rounding the result to 16 bits then equals
/// rounding `x` once.
TILEWISE_DEVICE float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || x != x) return nearest;
  const bool is_rounded_away_from_zero = (nearest > x) == (x > 0);
  return __uint_as_float((__float_as_uint(nearest) - is_rounded_away_from_zero) | 1);
}
TILEWISE_DEVICE float round_to_odd(float x) { return x; }

TILEWISE_DEVICE constexpr bool contains(UInt64 mask, int operand) { return mask >> operand & 1; }

TILEWISE_DEVICE constexpr bool is_16_bit_float(int operand) {
  return contains(kFloat16Mask | kBfloat16Mask, operand);
}

TILEWISE_DEVICE constexpr int get_element_size(int operand) {
  if (contains(kBoolMask | kInt8Mask | kUint8Mask | kRandomMask, operand)) return 1;
  if (contains(kFloat16Mask | kBfloat16Mask | kInt16Mask | kUint16Mask, operand)) return 2;
  return contains(kFloat64Mask | kInt64Mask | kUint64Mask, operand) ? 8 : 4;
}

/// Whether `address` allows an access to kLaneCount elements. Random numbers need no access.
TILEWISE_DEVICE bool is_vector_aligned(int operand, const char* address) {
  return contains(kRandomMask, operand) ||
         reinterpret_cast<UInt64>(address) % (kLaneCount * get_element_size(operand)) == 0;
}

/// Any nonzero byte is true.
struct Boolean {
  unsigned char byte;

  Boolean() = default;
  TILEWISE_DEVICE explicit Boolean(V x) : byte(x != 0) {}
  TILEWISE_DEVICE explicit operator V() const { return byte != 0; }
};

/// `half` is 0 for the low half of `pair`, or 1.
TILEWISE_DEVICE float widen(int operand, unsigned pair, int half) {
  if (contains(kFloat16Mask, operand)) return widen_float16(pair >> 16 * half);
  return __uint_as_float(half == 0 ? pair << 16 : pair & 0xffff0000);
}

TILEWISE_DEVICE unsigned pack(int operand, V low, V high) {
  return contains(kFloat16Mask, operand) ? pack_float16(round_to_odd(low), round_to_odd(high))
                                         : pack_bfloat16(round_to_odd(low), round_to_odd(high));
}

/// One element's value for each operand, and then for each row reduction.
struct Element {
  V values[kOperandCount + kRowReductionCount];
};

struct Pointers {
  char* data[kOperandCount];
};

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Vector {
  T lanes[kCount];
};

/// An aligned access to kLanes consecutive elements of one operand.
template <int kLanes>
struct Access {
  int operand;
  char* address;

  template <class T>
  TILEWISE_DEVICE void load(Element* elements) const {
    const auto vector = *reinterpret_cast<const Vector<T, kLanes>*>(address);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) elements[i].values[operand] = V(vector.lanes[i]);
  }

  template <class T>
  TILEWISE_DEVICE void store(const Element* elements) const {
    Vector<T, kLanes> vector;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) vector.lanes[i] = T(elements[i].values[operand]);
    *reinterpret_cast<Vector<T, kLanes>*>(address) = vector;
  }

  /// See ir::kRandomDType.
  TILEWISE_DEVICE void load_random_numbers(Element* elements) const {
    const auto counter = static_cast<unsigned>(reinterpret_cast<UInt64>(address));
#pragma unroll
    for (int i = 0; i < kLanes; ++i) elements[i].values[operand] = ir::compute_uniform(counter + i);
  }

  TILEWISE_DEVICE void load_16_bit_floats(Element* elements) const {
    if constexpr (kLanes == 1) {
      elements->values[operand] = widen(operand, *reinterpret_cast<unsigned short*>(address), 0);
    } else {
      const auto pairs = *reinterpret_cast<const Vector<unsigned, kLanes / 2>*>(address);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        elements[i].values[operand] = widen(operand, pairs.lanes[i / 2], i % 2);
      }
    }
  }

  TILEWISE_DEVICE void store_16_bit_floats(const Element* elements) const {
    if constexpr (kLanes == 1) {
      *reinterpret_cast<unsigned short*>(address) = pack(operand, elements->values[operand], 0);
    } else {
      Vector<unsigned, kLanes / 2> pairs;
#pragma unroll
      for (int i = 0; i < kLanes; i += 2) {
        pairs.lanes[i / 2] =
            pack(operand, elements[i].values[operand], elements[i + 1].values[operand]);
      }
      *reinterpret_cast<Vector<unsigned, kLanes / 2>*>(address) = pairs;
    }
  }
};

template <int kLanes>
TILEWISE_DEVICE void load_vector(int operand, char* data, Int64 offset, Element* elements) {
  const Access<kLanes> access{operand, data + offset * get_element_size(operand)};
  if (is_16_bit_float(operand)) return access.load_16_bit_floats(elements);
  if (contains(kRandomMask, operand)) return access.load_random_numbers(elements);
  if (contains(kFloat64Mask, operand)) return access.template load<double>(elements);
  if (contains(kBoolMask, operand)) return access.template load<Boolean>(elements);
  if (contains(kInt8Mask, operand)) return access.template load<signed char>(elements);
  if (contains(kInt16Mask, operand)) return access.template load<short>(elements);
  if (contains(kInt32Mask, operand)) return access.template load<int>(elements);
  if (contains(kInt64Mask, operand)) return access.template load<Int64>(elements);
  if (contains(kUint8Mask, operand)) return access.template load<unsigned char>(elements);
  if (contains(kUint16Mask, operand)) return access.template load<unsigned short>(elements);
  if (contains(kUint32Mask, operand)) return access.template load<unsigned>(elements);
  if (contains(kUint64Mask, operand)) return access.template load<UInt64>(elements);
  access.template load<float>(elements);
}

template <int kLanes>
TILEWISE_DEVICE void store_vector(int operand, char* data, Int64 offset, const Element* elements) {
  const Access<kLanes> access{operand, data + offset * get_element_size(operand)};
  if (is_16_bit_float(operand)) return access.store_16_bit_floats(elements);
  if (contains(kFloat64Mask, operand)) return access.template store<double>(elements);
  if (contains(kBoolMask, operand)) return access.template store<Boolean>(elements);
  access.template store<float>(elements);
}

TILEWISE_DEVICE V load_element(int operand, char* data, Int64 offset) {
  Element element;
  load_vector<1>(operand, data, offset, &element);
  return element.values[operand];
}

TILEWISE_DEVICE void store_element(int operand, char* data, Int64 offset, V value) {
  Element element;
  element.values[operand] = value;
  store_vector<1>(operand, data, offset, &element);
}

/// Gives kCount elements the one value at `offset`.
template <int kCount>
TILEWISE_DEVICE void load_broadcast(int operand, char* data, Int64 offset, Element* elements) {
  const V value = load_element(operand, data, offset);
#pragma unroll
  for (int i = 0; i < kCount; ++i) elements[i].values[operand] = value;
}

/// Reads kLaneCount consecutive elements of a row. An operand in kInputMask has one for them all.
TILEWISE_DEVICE void load_lanes(int operand, char* data, Int64 offset, Element* elements) {
  if (contains(kInputMask, operand)) {
    return load_broadcast<kLaneCount>(operand, data, offset, elements);
  }
  load_vector<kLaneCount>(operand, data, offset, elements);
}

}  // namespace tilewise::cuda
