// gelu_tanh(x) = x * sigmoid(z), where z = kLinear * x + kCubic * x^3.
#include <numbers>

#include "program/activations/decay.h"
#include "program/activations/rules.h"
#include "program/activations/tail.h"
#include "program/derivatives.h"

namespace tilewise::ir {
namespace {

constexpr double kGeluTanhLimit = 11;
constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubic = 0.044715 * kLinear;
constexpr double kRatio = kLinear / kCubic;
constexpr double kRatioHigh = truncate_to_grid(kRatio, 0x1p-14);
constexpr double kRatioLow = kRatio - kRatioHigh;

/// z and its derivative.
struct Cubic {
  Value x;  // Clamped beyond where float64 saturates, so that its powers do not overflow.
  Value value = x * mul_add(x * x, kCubic, kLinear);
  Value slope = mul_add(x * x, 3 * kCubic, kLinear);

  // The limits are Values because a tensor Program's clamp_to_scalars takes no literal.
  explicit Cubic(Value input) : x(clamp(input, Value(-30), Value(30))) {}
};

/// a^2 = high + low, for a up to kGeluTanhLimit. 3 * high + kRatioHigh is exact.
struct SplitSquare {
  static constexpr double kShifter = 0x1p9;  // Adding it rounds to a multiple of 2^-14.

  Value high;
  Value low;

  explicit SplitSquare(Value a)
      : high(mul_add(a, a, kShifter) - kShifter), low(fused_mul_add(a, a, -high)) {}

  /// Of z = kCubic * a * (a^2 + kRatio).
  Decay compute_decay(Value a) const {
    const Value factor = high + kRatioHigh;
    return Decay::from_products(kCubic, a, factor, a, low + kRatioLow);
  }
};

Value compute_rough_cubic_decay(Value a) {
  return compute_rough_decay(kCubic, a * mul_add(a, a, kRatio));
}

}  // namespace

Value decompose_gelu_tanh(Arguments arguments) {
  const Value x = arguments[0];
  if (arguments.precision == Precision::float64) return x * sigmoid(Cubic(x).value);
  const Value a = clamp_magnitude(x, kGeluTanhLimit);
  if (arguments.precision == Precision::half) {
    const Value decay = compute_rough_cubic_decay(a);
    return combine_logistic(x, a, decay, 1);
  }
  const Value decay = SplitSquare(a).compute_decay(a).evaluate();
  return combine_logistic(x, a, decay, kDecayScale);
}

Value decompose_gelu_tanh_derivative(Arguments arguments) {
  const Value x = arguments[0];
  if (arguments.precision == Precision::float64) {
    const Cubic cubic(x);
    const Value cdf = sigmoid(cubic.value);
    return mul_add(x, record_sigmoid_derivative(cubic.value) * cubic.slope, cdf);
  }
  const Value a = clamp_magnitude(x, kGeluTanhLimit);
  if (arguments.precision == Precision::half) {
    const Value decay = compute_rough_cubic_decay(a);
    const Value linear =
        neg_mul_add(a, mul_add(mul_add(a, a, kRatio), 3 * kCubic, -2 * kLinear), 1.0);
    return combine_rough_logistic_derivative(x, decay, linear);
  }
  // d * (1 + d - a * z') / (1 + d)^2, with both sides divided by kCubic.
  constexpr double kUnit = 1 / kCubic;
  constexpr double kScaledUnit = kUnit * kDecayScale;
  const SplitSquare square(a);
  const Decay decay = square.compute_decay(a);
  const Value d = decay.evaluate() * (1 / kDecayScale);
  const Value small_terms = mul_add(a, mul_add(square.low, -3.0, -kRatioLow), kUnit);
  const Value sum = fused_mul_add(d, kUnit, small_terms);
  const Value numerator =
      decay.multiply(fused_mul_add(a, mul_add(square.high, -3.0, -kRatioHigh), sum));
  const Value denominator =
      fused_mul_add(d, fused_mul_add(d, kScaledUnit, 2 * kScaledUnit), kScaledUnit);
  return reflect_derivative(x, numerator / denominator);
}

Tangent differentiate_gelu_tanh(const DerivativeContext& context) {
  return context.tangent * record<Value>(Opcode::gelu_tanh_derivative, context.arguments[0]);
}

Tangent differentiate_gelu_tanh_derivative(const DerivativeContext& context) {
  const Cubic cubic(context.arguments[0]);
  const Value growth = mul_add(cubic.x * cubic.x, 12 * kCubic, 2 * kLinear);
  const Value saturation = tanh(cubic.value * 0.5);
  const Value factor = neg_mul_add(cubic.x * cubic.slope * cubic.slope, saturation, growth);
  return context.tangent * (record_sigmoid_derivative(cubic.value) * factor);
}

}  // namespace tilewise::ir
