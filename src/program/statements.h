// A Program as C++ statements, for the engines that compile source.
#pragma once

#include <functional>
#include <string>

#include "program/program.h"

namespace tilewise::ir {

/// Returns the statement that stores the expression `value` to an operand.
using FormatStore = std::function<std::string(int operand, const std::string& value)>;

/// Assigns to `values[operand]`.
std::string format_assignment(int operand, const std::string& value);

/// A function's body. It reads and writes `V values[]`, with one value for each operand, and calls
/// read_scalar<T>(scalars, slot), float_from_bits and the operations by name. A `require` node
/// returns false unless all(mask).
std::string generate_statements(const Program& program, const std::string& indent,
                                const FormatStore& format_store = format_assignment);

}  // namespace tilewise::ir
