// Kinds of dtype, and promotion.
#pragma once

#include <optional>
#include <string_view>

#include "tilewise/dtype.h"

namespace tilewise::ir {

/// Those that a formula can read.
inline constexpr DType kDTypes[] = {DType::float32, DType::bfloat16, DType::float16, DType::float64,
                                    DType::boolean, DType::int64,    DType::int32,   DType::int16,
                                    DType::int8,    DType::uint64,   DType::uint32,  DType::uint16,
                                    DType::uint8};

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::bfloat16 || dtype == DType::float16 ||
         dtype == DType::float64;
}

/// Of two floating dtypes, the narrowest that holds both.
constexpr DType promote_dtypes(DType a, DType b) {
  if (a == b) return a;
  return a == DType::float64 || b == DType::float64 ? DType::float64 : DType::float32;
}

inline std::optional<DType> find_dtype(std::string_view name) {
  for (const DType dtype : kDTypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace tilewise::ir
