// The names of vector operations and their modes. The per-instruction-set arithmetic includes this
// rather than the API, whose global bfloat16_t clashes with that of Arm's intrinsics.
#pragma once

#include <cstdint>

namespace AscendC {

enum class RoundMode : std::uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD,
  CAST_HYBRID,
};
enum class CMPMODE : std::uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : std::uint8_t {
  VSEL_CMPMASK_SPR,
  VSEL_TENSOR_SCALAR_MODE,
  VSEL_TENSOR_TENSOR_MODE,
};

}  // namespace AscendC

namespace tilewise::sim::detail {

// clang-format off
enum class Op : std::uint8_t {
  add, sub, mul, div, max, min, add_relu, sub_relu, leaky_relu, relu, abs, exp, ln, sqrt, rsqrt,
  reciprocal, mul_add_dst, fused_mul_add, mul_add_relu, bit_not, bit_and, bit_or, shift_left,
  shift_right, duplicate, index, copy, cast, compare, select,
};
// clang-format on

}  // namespace tilewise::sim::detail
