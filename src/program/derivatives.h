// The operation table's derivative rules. At a tie or a nondifferentiable point they follow
// PyTorch 2.16. They select a tangent instead of multiplying it by 0, which would keep a NaN.
#pragma once

#include "program/operations.h"

namespace tilewise::ir {

/// One argument's tangent entering one operation.
struct DerivativeContext {
  std::span<const Value> arguments;  // Each refers to a node of its own type.
  Value result;
  std::size_t argument_index;
  Value tangent;
  const Trace& trace;  // Holds the arguments' nodes.
};

Tangent differentiate_identity(const DerivativeContext& context);
Tangent differentiate_first_argument(const DerivativeContext& context);
Tangent differentiate_negate(const DerivativeContext& context);
Tangent differentiate_abs(const DerivativeContext& context);
Tangent differentiate_copysign(const DerivativeContext& context);
Tangent differentiate_subtract(const DerivativeContext& context);
Tangent differentiate_multiply(const DerivativeContext& context);
Tangent differentiate_divide(const DerivativeContext& context);
Tangent differentiate_mul_add(const DerivativeContext& context);
Tangent differentiate_neg_mul_add(const DerivativeContext& context);
Tangent differentiate_min(const DerivativeContext& context);
Tangent differentiate_max(const DerivativeContext& context);
Tangent differentiate_clamp(const DerivativeContext& context);
Tangent differentiate_clamp_to_scalars(const DerivativeContext& context);
Tangent differentiate_sqrt(const DerivativeContext& context);
Tangent differentiate_inverse_square(const DerivativeContext& context);
Tangent differentiate_exp(const DerivativeContext& context);
Tangent differentiate_log(const DerivativeContext& context);
Tangent differentiate_log1p(const DerivativeContext& context);
Tangent differentiate_tanh(const DerivativeContext& context);
Tangent differentiate_sigmoid(const DerivativeContext& context);
Tangent differentiate_tanh_derivative(const DerivativeContext& context);
Tangent differentiate_sigmoid_derivative(const DerivativeContext& context);
Tangent differentiate_over_cosh(const DerivativeContext& context);
Tangent differentiate_with_derivative(const DerivativeContext& context);
Tangent differentiate_step(const DerivativeContext& context);
Tangent differentiate_rsqrt(const DerivativeContext& context);
Tangent differentiate_erf(const DerivativeContext& context);
Tangent differentiate_erfc(const DerivativeContext& context);
Tangent differentiate_sin(const DerivativeContext& context);
Tangent differentiate_cos(const DerivativeContext& context);
Tangent differentiate_atan(const DerivativeContext& context);
Tangent differentiate_power(const DerivativeContext& context);
Tangent differentiate_pow(const DerivativeContext& context);
Tangent differentiate_scaled_pow(const DerivativeContext& context);
Tangent differentiate_pow_of_sum(const DerivativeContext& context);
Tangent differentiate_pow1pm1(const DerivativeContext& context);

}  // namespace tilewise::ir
