// Element types at run time.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "tilewise/float16.h"

namespace tilewise {

/// The bytes are DLPack's (code, bits, lanes - 1), so an error can name any type that it is given.
enum class DType : std::uint32_t {
  int8 = 0 | 8 << 8,
  int16 = 0 | 16 << 8,
  int32 = 0 | 32 << 8,
  int64 = 0 | 64 << 8,
  uint8 = 1 | 8 << 8,
  uint16 = 1 | 16 << 8,
  uint32 = 1 | 32 << 8,
  uint64 = 1 | 64 << 8,
  float16 = 2 | 16 << 8,
  float32 = 2 | 32 << 8,
  float64 = 2 | 64 << 8,
  bfloat16 = 4 | 16 << 8,
  boolean = 6 | 8 << 8,
};

constexpr DType dtype_from_dlpack(std::uint32_t code, std::uint32_t bits, std::uint32_t lanes) {
  return static_cast<DType>(code | bits << 8 | (lanes - 1) << 16);
}

/// Bytes an element.
constexpr std::int64_t size_of(DType dtype) {
  return (static_cast<std::uint32_t>(dtype) >> 8 & 0xff) / 8;
}

std::string to_string(DType dtype);

template <class T, class... Options>
concept OneOf = (std::is_same_v<std::remove_const_t<T>, Options> || ...);

/// The types that a tensor may hold.
template <class T>
concept Element =
    OneOf<T, float, double, float16, bfloat16, bool, signed char, short, int, long, long long,
          unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>;

template <Element T>
inline constexpr DType dtype_of = OneOf<T, float>      ? DType::float32
                                  : OneOf<T, double>   ? DType::float64
                                  : OneOf<T, float16>  ? DType::float16
                                  : OneOf<T, bfloat16> ? DType::bfloat16
                                  : OneOf<T, bool>     ? DType::boolean
                                                   : dtype_from_dlpack(std::is_signed_v<T> ? 0 : 1,
                                                                       8 * sizeof(T), 1);

}  // namespace tilewise
