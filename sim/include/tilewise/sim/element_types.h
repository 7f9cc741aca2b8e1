// The element types and their run-time tags.
#pragma once

#include <cstdint>
#include <type_traits>

#include "tilewise/float16.h"

namespace tilewise::sim {

/// A 16-bit format with the implicit conversions and arithmetic that kernels expect.
template <class Format>
struct Float16Wrapper {
  Format storage;

  Float16Wrapper() = default;
  template <class T, std::enable_if_t<std::is_convertible_v<T, float>, int> = 0>
  constexpr Float16Wrapper(T value) : storage(static_cast<float>(value)) {}

  constexpr operator float() const { return storage; }
  constexpr float ToFloat() const { return storage; }

  constexpr Float16Wrapper operator-() const { return -ToFloat(); }
  constexpr Float16Wrapper& operator++() { return *this += 1; }
  constexpr Float16Wrapper& operator--() { return *this -= 1; }
  constexpr Float16Wrapper operator++(int) {
    const Float16Wrapper previous = *this;
    return ++*this, previous;
  }
  constexpr Float16Wrapper operator--(int) {
    const Float16Wrapper previous = *this;
    return --*this, previous;
  }

// Only two operands of this type give this type. Mixed operands give float.
#define TILEWISE_SIM_ARITHMETIC(op)                                                \
  template <class T, std::enable_if_t<std::is_same_v<T, Float16Wrapper>, int> = 0> \
  constexpr Float16Wrapper operator op(T other) const {                            \
    return ToFloat() op other.ToFloat();                                           \
  }                                                                                \
  constexpr Float16Wrapper& operator op##=(Float16Wrapper other) { return *this = *this op other; }
  TILEWISE_SIM_ARITHMETIC(+)
  TILEWISE_SIM_ARITHMETIC(-)
  TILEWISE_SIM_ARITHMETIC(*)
  TILEWISE_SIM_ARITHMETIC(/)
#undef TILEWISE_SIM_ARITHMETIC
};

/// Tensors pack two elements per byte, the first in the low bits.
struct PackedInt4 {
  std::uint8_t packed;
};

enum class ElementType : std::uint8_t {
  f32,
  f16,
  bf16,
  i4,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  other
};

template <class T>
constexpr ElementType get_element_type() {
  if constexpr (std::is_same_v<T, float>) return ElementType::f32;
  if constexpr (std::is_same_v<T, Float16Wrapper<float16>>) return ElementType::f16;
  if constexpr (std::is_same_v<T, Float16Wrapper<bfloat16>>) return ElementType::bf16;
  if constexpr (std::is_same_v<T, PackedInt4>) return ElementType::i4;
  if constexpr (std::is_integral_v<T>) {
    constexpr int kWidthOffset = 2 * __builtin_ctz(sizeof(T));
    return static_cast<ElementType>(static_cast<int>(ElementType::i8) + kWidthOffset +
                                    std::is_unsigned_v<T>);
  }
  return ElementType::other;
}

template <class T>
inline constexpr std::int64_t kBitWidth = std::is_same_v<T, PackedInt4> ? 4 : 8 * sizeof(T);

/// Returns the bit pattern of a scalar operand, zero-extended.
template <class T>
std::uint64_t to_bits(const T& value) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t), "a scalar operand must be at most 8 bytes");
  std::uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

}  // namespace tilewise::sim
