#include "program/derivatives.h"

#include <numbers>

namespace tilewise::ir {
namespace {

Value zero_where(Mask mask, Value value) { return select(mask, 0.0f, value); }

/// Of min and max. Equal arguments share the derivative equally.
Value differentiate_extremum(const DerivativeContext& context, Mask is_other_selected) {
  const auto& [arguments, result, index, tangent, trace] = context;
  const Value halved = tangent * 0.5f;
  return zero_where(is_other_selected, select(arguments[0] == arguments[1], halved, tangent));
}

/// tangent * p * base^(p - 1), for the last argument p. It is 0 at p = 0, where the product would
/// be NaN at base 0.
Value differentiate_scalar_power(const DerivativeContext& context, Value tangent, Value base) {
  const auto [slot, decrement, unused] = context.trace.nodes[context.arguments.back().id].fields;
  Tracer& tracer = Tracer::get_current();
  const Value p(NodeRef{tracer.record({Opcode::scalar, Type::scalar, {slot, decrement}})});
  const NodeRef p_minus_one{
      tracer.record({Opcode::exponent, Type::exponent, {slot, decrement + 1}})};
  return zero_where(p == 0.0f, record<Value>(Opcode::scaled_pow, tangent * p, base, p_minus_one));
}

Value record_literal(double value) {
  return Value(NodeRef{Tracer::get_current().record_literal(value)});
}

}  // namespace

Tangent differentiate_identity(const DerivativeContext& context) { return context.tangent; }

Tangent differentiate_first_argument(const DerivativeContext& context) {
  return context.argument_index == 0 ? Tangent(context.tangent) : std::nullopt;
}

Tangent differentiate_negate(const DerivativeContext& context) { return -context.tangent; }

Tangent differentiate_abs(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  const Value signed_tangent = context.tangent * copysign(1.0f, x);
  return zero_where(x == 0.0f, signed_tangent);
}

Tangent differentiate_copysign(const DerivativeContext& context) {
  if (context.argument_index == 1) return std::nullopt;
  const Value sign = copysign(1.0f, context.arguments[1]);
  return *differentiate_abs(context) * sign;
}

Tangent differentiate_subtract(const DerivativeContext& context) {
  return context.argument_index == 0 ? context.tangent : -context.tangent;
}

Tangent differentiate_multiply(const DerivativeContext& context) {
  return context.tangent * context.arguments[1 - context.argument_index];
}

Tangent differentiate_divide(const DerivativeContext& context) {
  const Value divisor = context.arguments[1];
  if (context.argument_index == 0) return context.tangent / divisor;
  return -(context.tangent * context.result / divisor);
}

Tangent differentiate_mul_add(const DerivativeContext& context) {
  return context.argument_index == 2 ? context.tangent : differentiate_multiply(context);
}

Tangent differentiate_neg_mul_add(const DerivativeContext& context) {
  return context.argument_index == 2 ? context.tangent : -*differentiate_multiply(context);
}

Tangent differentiate_min(const DerivativeContext& context) {
  const std::size_t index = context.argument_index;
  return differentiate_extremum(context, context.arguments[1 - index] < context.arguments[index]);
}

Tangent differentiate_max(const DerivativeContext& context) {
  const std::size_t index = context.argument_index;
  return differentiate_extremum(context, context.arguments[1 - index] > context.arguments[index]);
}

Tangent differentiate_clamp(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  const Value low = context.arguments[1];
  const Value high = context.arguments[2];
  // Of each argument: where it is the result, and where it ties with another.
  const Mask is_selected[] = {!((x < low) | (x > high)), (x < low) & (low <= high),
                              (x > high) | (high < low)};
  const Mask is_tied[] = {(x == low) | (x == high), x == low, x == high};
  const std::size_t index = context.argument_index;
  const Value untied = select(is_selected[index], context.tangent, 0.0f);
  return select(is_tied[index] & (low < high), context.tangent * 0.5f, untied);
}

Tangent differentiate_clamp_to_scalars(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  const Value low = context.arguments[1];
  const Value high = context.arguments[2];
  // An infinite bound stands for an absent one, which clamps nothing.
  const Mask is_above = (x > low) | ((x == low) & (low == -kInfinity));
  const Mask is_below = (x < high) | ((x == high) & (high == kInfinity));
  return select(is_above & is_below, context.tangent, 0.0f);
}

Tangent differentiate_sqrt(const DerivativeContext& context) {
  return context.tangent / (context.result * 2.0f);
}

Tangent differentiate_inverse_square(const DerivativeContext& context) {
  return context.result / context.arguments[0] * -2.0f * context.tangent;
}

/// Also of expm1, where result + 1 would cancel.
Tangent differentiate_exp(const DerivativeContext& context) {
  return context.tangent * exp(context.arguments[0]);
}

Tangent differentiate_log(const DerivativeContext& context) {
  return context.tangent / context.arguments[0];
}

Tangent differentiate_log1p(const DerivativeContext& context) {
  return context.tangent / (context.arguments[0] + 1.0f);
}

/// 1 - result^2 would cancel.
Tangent differentiate_tanh(const DerivativeContext& context) {
  return context.tangent * record<Value>(Opcode::tanh_derivative, context.arguments[0]);
}

/// 1 - result would cancel.
Tangent differentiate_sigmoid(const DerivativeContext& context) {
  return context.tangent * record<Value>(Opcode::sigmoid_derivative, context.arguments[0]);
}

Tangent differentiate_tanh_derivative(const DerivativeContext& context) {
  const Value slope = tanh(context.arguments[0]) * -2.0f * context.result;
  return context.tangent * slope;
}

/// 1 - 2 sigmoid(x) would cancel near 0.
Tangent differentiate_sigmoid_derivative(const DerivativeContext& context) {
  const Value slope = tanh(context.arguments[0] * -0.5f) * context.result;
  return context.tangent * slope;
}

Tangent differentiate_over_cosh(const DerivativeContext& context) {
  const Value x = context.arguments[1];
  if (context.argument_index == 0) return over_cosh(context.tangent, x);
  return context.result * -tanh(x) * context.tangent;
}

Tangent differentiate_with_derivative(const DerivativeContext& context) {
  if (context.argument_index == 2) return std::nullopt;
  return context.argument_index == 0 ? context.tangent : context.tangent * context.arguments[2];
}

Tangent differentiate_step(const DerivativeContext&) { return Value(0.0f); }

Tangent differentiate_rsqrt(const DerivativeContext& context) {
  const Value result = context.result;
  return context.tangent * -0.5f * result * result * result;
}

Tangent differentiate_erf(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  return context.tangent * (exp(-(x * x)) * record_literal(2 * std::numbers::inv_sqrtpi));
}

Tangent differentiate_erfc(const DerivativeContext& context) {
  return -*differentiate_erf(context);
}

Tangent differentiate_sin(const DerivativeContext& context) {
  return context.tangent * cos(context.arguments[0]);
}

Tangent differentiate_cos(const DerivativeContext& context) {
  return context.tangent * -sin(context.arguments[0]);
}

Tangent differentiate_atan(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  return context.tangent / mul_add(x, x, 1.0f);
}

Tangent differentiate_power(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  const Value y = context.arguments[1];
  if (context.argument_index == 0) {
    return zero_where(y == 0.0f, context.tangent * y * pow(x, y - 1.0f));
  }
  return zero_where((x == 0.0f) & (y >= 0.0f), context.tangent * context.result * log(x));
}

Tangent differentiate_pow(const DerivativeContext& context) {
  return differentiate_scalar_power(context, context.tangent, context.arguments[0]);
}

Tangent differentiate_scaled_pow(const DerivativeContext& context) {
  const auto& [arguments, result, index, tangent, trace] = context;
  if (index == 0) return record<Value>(Opcode::scaled_pow, tangent, arguments[1], arguments[2]);
  return differentiate_scalar_power(context, tangent * arguments[0], arguments[1]);
}

Tangent differentiate_pow_of_sum(const DerivativeContext& context) {
  const Value base = context.arguments[0] + context.arguments[1];
  return differentiate_scalar_power(context, context.tangent, base);
}

Tangent differentiate_pow1pm1(const DerivativeContext& context) {
  return differentiate_scalar_power(context, context.tangent, context.arguments[0] + 1.0f);
}

}  // namespace tilewise::ir
