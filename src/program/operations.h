// The operation table: everything about an opcode that does not depend on the engine.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/program/tracer.h"
#include "program/program.h"

namespace tilewise::ir {

struct Signature {
  Type result;
  std::size_t argument_count;
  std::array<Type, 3> arguments;  // A number argument may also be a scalar.
};

/// Each refers to a node of its own type.
struct Arguments : std::span<const Value> {
  Precision precision;  // Of the Program.
};

/// Records an operation in terms of others.
using Decomposition = Value (*)(Arguments arguments);

/// biased_exp2(k + kExp2Bias) is 2^k, for an integer k from -126 to 127. Adding this constant
/// rounds a float to an integer, and leaves the exponent field of 2^k in its lowest bits.
inline constexpr double kExp2Bias = 0x1.8p23 + 127;

/// An absent tangent is exactly 0, and is never multiplied by an infinite or NaN derivative.
using Tangent = std::optional<Value>;

/// Records one argument's tangent times the partial derivative by that argument.
struct DerivativeContext;
using DerivativeRule = Tangent (*)(const DerivativeContext& context);

struct Operation {
  Opcode opcode;
  std::string_view name;  // In the text form, and of the function that generated source calls.
  Signature signature;
  DerivativeRule derivative = nullptr;    // Null unless it computes a number from arguments.
  double error_bound = 0;                 // In ULP of a float32 result, on the CPU and CUDA.
  Decomposition decomposition = nullptr;  // Null for a primitive, which every engine supplies.
  std::string_view symbol{};              // The C++ operator that generated source uses, if any.
};

/// In the order of the opcodes.
std::span<const Operation> get_operations();

inline const Operation& get_operation(Opcode opcode) {
  return get_operations()[static_cast<std::size_t>(opcode)];
}

}  // namespace tilewise::ir
