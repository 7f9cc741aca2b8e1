// The `check` nodes of a tensor Program, which a call evaluates as a Program of their own.
#pragma once

#include <string_view>

#include "program/extents.h"

namespace tilewise::ir {

/// The last field of a check with this message. It is valid only in this process.
std::uint32_t intern_message(std::string_view message);
const std::string& get_message(const Node& check);

std::vector<Node> list_checks(const Program& program);

// These have the inputs of `program`, and an output of rank 0 for each of its checks.

/// A float32 output is positive if the condition is false anywhere.
Program make_check_program(const Program& program, const ShapeAnalysis& shapes);

/// A float64 output is the largest value where the condition is false, or else -infinity.
Program make_diagnosis_program(const Program& program, const ShapeAnalysis& shapes);

}  // namespace tilewise::ir
