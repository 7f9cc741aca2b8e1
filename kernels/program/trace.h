// The nodes of a Program, and the buffer in which the tracer records them.
#pragma once

#include <array>
#include <cstdint>

#include "tilewise/dtype.h"

namespace tilewise {
class OperandInfo;
}

namespace tilewise::ir {

/// src/program/operations.cpp describes each one.
enum class Opcode : std::uint8_t {  // clang-format off
  load, scalar, exponent, literal, store, require, precision,
  reduce_sum, reduce_max, reduce_mean, reduce_logsumexp, row_sum, row_max,
  count, column_index, random_uniform, first_half, second_half, join_halves, check,
  cast, unsqueeze, squeeze, broadcast, realign,
  detach, with_derivative, save,
  negate, abs, copysign, add, subtract, multiply, divide, mul_add, neg_mul_add, fused_mul_add,
  min, max, clamp, clamp_to_scalars,
  equal, not_equal, less, less_equal, greater, greater_equal, signbit, isnan, isfinite,
  logical_and, logical_or, logical_not, expect_true, select,
  round_to_float16, round_to_bfloat16, rough_round_to_bfloat16, round_to_float32,
  stochastic_round_to_float16, stochastic_round_to_bfloat16,
  floor, ceil, round, sign,
  sqrt, rough_sqrt, rsqrt, inverse_square, exp, expm1, log, log1p, tanh, sigmoid, over_cosh,
  tanh_derivative, sigmoid_derivative, erf, erfc, sin, cos, atan,
  power, pow, scaled_pow, pow_of_sum, pow1pm1,
  silu, silu_derivative, gelu, gelu_derivative, gelu_tanh, gelu_tanh_derivative, biased_exp2,
};  // clang-format on

enum class Type : std::uint8_t {
  none,      // Of a node that has only an effect.
  number,    // One for each element, in the Program's precision.
  boolean,   // A mask.
  scalar,    // One number for the whole call.
  exponent,  // One Exponent for the whole call.
};

/// A node's index. Arguments precede the nodes that use them.
using NodeId = std::uint32_t;

/// A set of axes. Bit 0 is the last axis, so that operands of any rank broadcast as in NumPy.
using Axes = std::uint16_t;

/// One SSA value. Its first fields are its arguments, and the rest are immediates:
///
///   load              operand, dtype and rank; `axes` are those of an extent other than 1
///   store             value, operand, dtype and rank; `axes` likewise
///   scalar, exponent  slot, and an integer to subtract from its value
///   literal           the low and the high half of a double
///   precision         a Precision
///   reduce_*, count   value; `axes` are those reduced or counted
///   realign           value, old axes, new axes
///   *_half            value; `axes` is the one that is halved
///   join_halves       first half, second half; `axes` likewise
///   check             condition, value, message
///
/// A C++ formula's trace has no ranks. So its reductions also hold `keepdims` and the axes counted
/// from 0, its halves hold a `dim` in their last field, and only it has these:
///
///   cast                value, dtype
///   unsqueeze, squeeze  value, unused, dim
struct Node {
  Opcode opcode;
  Type type;
  Axes axes;
  std::array<std::uint32_t, 3> fields;

  Node() = default;
  constexpr Node(Opcode node_opcode, Type node_type, std::array<std::uint32_t, 3> node_fields = {},
                 Axes node_axes = 0)
      : opcode(node_opcode), type(node_type), axes(node_axes), fields(node_fields) {}

  bool operator==(const Node&) const = default;
};

/// Whether the result depends on shapes, so that the Program must be partitioned into passes.
constexpr bool is_shape_operation(Opcode opcode) {
  return opcode >= Opcode::reduce_sum && opcode <= Opcode::realign;
}

/// For float16 or bfloat16.
constexpr Opcode get_stochastic_rounding(DType dtype) {
  return dtype == DType::float16 ? Opcode::stochastic_round_to_float16
                                 : Opcode::stochastic_round_to_bfloat16;
}

/// The dtype of an input with no memory. An element takes one byte of address, and loading it gives
/// compute_uniform (random.h) of the low 32 bits of that address. So whatever computes an operand's
/// addresses also computes the counters of the random numbers.
inline constexpr DType kRandomDType = dtype_from_dlpack(3, 8, 1);

/// A kernel takes its scalars as consecutive words. A slot is the index of a scalar's first word.
using Word = std::uint32_t;

template <class T>
[[gnu::always_inline]] inline T read_scalar(const Word* scalars, int slot) {
  T value;
  __builtin_memcpy(&value, scalars + slot, sizeof value);
  return value;
}

inline constexpr int kMaxNodes = 1 << 20;
inline constexpr int kMaxScalarWords = 1 << 20;

/// One run of a formula. Calls that differ only in their scalars' values have equal nodes.
struct Trace {
  int node_count;
  int scalar_word_count;
  int unwritten_output;                // The operand's index, or -1.
  bool is_elementwise;                 // Whether it has no shape operation.
  std::uint64_t hash;                  // Of the nodes.
  const OperandInfo* const* operands;  // For each operand of a TensorOperator, and otherwise null.
  Node nodes[kMaxNodes];
  Word scalars[kMaxScalarWords];
  double unrounded_scalars[kMaxScalarWords];  // By slot, for a call in float64.
};

}  // namespace tilewise::ir
