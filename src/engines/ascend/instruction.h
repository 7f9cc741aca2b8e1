// The vector instructions to which a Program is lowered.
#pragma once

#include <array>
#include <optional>

#include "kernels/program/trace.h"

namespace tilewise::ascend {

/// Each is one Ascend C call. With sources a, b and c:
///
///   duplicate          destination = scalar
///   widen_*, narrow_*  a Cast to or from float32
///   select             destination = c ? a : b
///   fused_mul_add      destination = destination * a + b
///   axpy               destination = destination + a * scalar
enum class Mnemonic : std::uint8_t {  // clang-format off
  duplicate, copy, widen_float16, widen_bfloat16, narrow_float16, narrow_bfloat16,
  abs, sqrt, exp, ln,
  add, sub, mul, div, min, max, bit_and, bit_or, fused_mul_add, axpy,
  equal, less, less_equal, greater, greater_equal,
  mask_and, mask_or, mask_not, select,
};  // clang-format on

/// A literal, or a multiple of one of the call's scalars.
struct ScalarArgument {
  float factor = 1;
  std::optional<int> slot{};

  float evaluate(const ir::Word* scalars) const {
    return slot ? factor * ir::read_scalar<float>(scalars, *slot) : factor;
  }
};

/// A part of the core's unified buffer.
enum class Region : std::uint8_t {
  input,     // A tile of each operand that is read, in its own dtype.
  output,    // A tile of each operand that is written, in its own dtype.
  scratch,   // Tiles of float32.
  mask,      // Tiles of bits.
  constant,  // Blocks of one repeated float32, which instructions read with a stride of 0.
};

template <class Location>
struct BasicInstruction {
  Mnemonic mnemonic;
  Location destination;
  std::array<std::optional<Location>, 3> sources{};
  std::optional<ScalarArgument> scalar{};  // Replaces the second source, as in Adds.
};

/// The offset is in bytes, from the start of the input queue's buffer, the output queue's buffer
/// or, for the other regions, the one work buffer.
struct Address {
  Region region;
  int offset;
};

using Instruction = BasicInstruction<Address>;

}  // namespace tilewise::ascend
