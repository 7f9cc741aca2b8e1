// Checks of a TensorOperator's operands, whose errors name the argument.
#pragma once

#include "tilewise/tensor_operator.h"

namespace tilewise {

/// A symbolic extent is checked again when the Program runs.
constexpr bool may_be_equal(std::int64_t a, std::int64_t b) {
  return a == b || (std::min(a, b) == kSymbolicExtent && std::max(a, b) != 1);
}

constexpr bool may_be_equal(const TensorShape& a, const TensorShape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](std::int64_t x, std::int64_t y) { return may_be_equal(x, y); });
}

/// An omitted operand passes.
inline void require_shape(const OperandInfo& operand, const TensorShape& shape) {
  if (operand.is_given && !may_be_equal(operand.shape, shape)) {
    operand.reject_shape("have shape", &shape);
  }
}

/// The operand's extents must be 1 or those of `shape`, and its rank no higher.
inline void require_broadcastable_to(const OperandInfo& operand, const TensorShape& shape) {
  bool is_valid = operand.shape.rank() <= shape.rank();
  for (int dim = -1; is_valid && dim >= -operand.shape.rank(); --dim) {
    is_valid = operand.shape[dim] == 1 || may_be_equal(operand.shape[dim], shape[dim]);
  }
  if (!is_valid) operand.reject_shape("broadcast to", &shape);
}

/// The operand must have the axis `dim`, with an even extent. `requirement` says so in the error.
inline void require_even_extent(const OperandInfo& operand, int dim, const char* requirement) {
  const bool has_axis = dim >= -operand.shape.rank() && dim < operand.shape.rank();
  if (!has_axis || (operand.shape[dim] != kSymbolicExtent && operand.shape[dim] % 2 != 0)) {
    operand.reject_shape(requirement);
  }
}

/// Either may be the larger along each axis.
inline void require_broadcastable_with(const OperandInfo& operand, const TensorShape& shape) {
  for (int dim = -1; dim >= -std::min(operand.shape.rank(), shape.rank()); --dim) {
    if (operand.shape[dim] != 1 && shape[dim] != 1 &&
        !may_be_equal(operand.shape[dim], shape[dim])) {
      operand.reject_shape("broadcast with", &shape);
    }
  }
}

}  // namespace tilewise
