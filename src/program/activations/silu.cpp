// silu(x) = x * sigmoid(x)
#include "program/activations/decay.h"
#include "program/activations/rules.h"
#include "program/activations/tail.h"
#include "program/derivatives.h"

namespace tilewise::ir {
namespace {

constexpr double kSiluLimit = 112;

}  // namespace

Value decompose_silu(Arguments arguments) {
  const Value x = arguments[0];
  if (arguments.precision == Precision::float64) return x * sigmoid(x);
  const Value a = clamp_magnitude(x, kSiluLimit);
  if (arguments.precision == Precision::half) {
    const Value decay = compute_rough_decay(1, a);
    return combine_logistic(x, a, decay, 1);
  }
  const Value decay = Decay::from_value(1, a).evaluate();
  return combine_logistic(x, a, decay, kDecayScale);
}

Value decompose_silu_derivative(Arguments arguments) {
  const Value x = arguments[0];
  if (arguments.precision == Precision::float64) {
    const Value cdf = sigmoid(x);
    return mul_add(x, record_sigmoid_derivative(x), cdf);
  }
  const Value a = clamp_magnitude(x, kSiluLimit);
  if (arguments.precision == Precision::half) {
    const Value decay = compute_rough_decay(1, a);
    return combine_rough_logistic_derivative(x, decay, 1.0 - a);
  }
  const Value decay = Decay::from_value(1, a).evaluate();
  const Value linear = mul_add(a, -kDecayScale, kDecayScale);
  const Value numerator = fused_mul_add(decay, linear, decay * decay);
  const Value denominator =
      fused_mul_add(decay, decay + 2 * kDecayScale, kDecayScale * kDecayScale);
  return reflect_derivative(x, numerator / denominator);
}

Tangent differentiate_silu(const DerivativeContext& context) {
  return context.tangent * record<Value>(Opcode::silu_derivative, context.arguments[0]);
}

Tangent differentiate_silu_derivative(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  const Value factor = neg_mul_add(x, tanh(x * 0.5), 2.0);
  return context.tangent * (record_sigmoid_derivative(x) * factor);
}

}  // namespace tilewise::ir
