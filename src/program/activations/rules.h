// The activations that are operations of the table, since the same formulas in `exp` or `erfc`
// would magnify the rounding of their arguments. Each decomposition has a form for each Precision.
//
// As in PyTorch, each function is NaN at -infinity, and each derivative at both infinities.
#pragma once

#include "program/operations.h"

namespace tilewise::ir {

Value decompose_silu(Arguments arguments);
Value decompose_silu_derivative(Arguments arguments);
Value decompose_gelu(Arguments arguments);
Value decompose_gelu_derivative(Arguments arguments);
Value decompose_gelu_tanh(Arguments arguments);
Value decompose_gelu_tanh_derivative(Arguments arguments);

Tangent differentiate_silu(const DerivativeContext& context);
Tangent differentiate_silu_derivative(const DerivativeContext& context);
Tangent differentiate_gelu(const DerivativeContext& context);
Tangent differentiate_gelu_derivative(const DerivativeContext& context);
Tangent differentiate_gelu_tanh(const DerivativeContext& context);
Tangent differentiate_gelu_tanh_derivative(const DerivativeContext& context);

}  // namespace tilewise::ir
