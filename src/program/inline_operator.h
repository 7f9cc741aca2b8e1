// A C++ formula as part of a tensor Program.
#pragma once

#include "program/builder.h"

namespace tilewise::ir {

/// `values` has one entry for each operand of `op`. This reads those of the operands that `op`
/// reads, and replaces those that it writes. Throws ValueError if a parameter is invalid.
/// It drops each `save` unless `is_whole_formula`, since a saved result would otherwise become one
/// more array that a fused function writes.
void inline_operator(Builder& builder, const detail::Operator& op, const void* params,
                     std::span<Expression> values, bool is_whole_formula = false);

/// Records a whole call, given the operands that it reads, some of which may be omitted. The
/// Program's outputs are the operator's, and then its state.
void record_operator_call(Builder& builder, const detail::Operator& op, const void* params,
                          std::span<const Expression> inputs);

}  // namespace tilewise::ir
