// gelu(x) = x * cdf(x), for the standard normal distribution.
#include <numbers>

#include "program/activations/decay.h"
#include "program/activations/rules.h"
#include "program/activations/tail.h"
#include "program/derivatives.h"

namespace tilewise::ir {
namespace {

constexpr double kGeluLimit = 14.75;
constexpr double kInverseSqrt2 = std::numbers::sqrt2 / 2;
constexpr double kPeakDensity = std::numbers::inv_sqrtpi * kInverseSqrt2;

Value compute_normal_cdf(Value x) { return erfc(x * -kInverseSqrt2) * 0.5; }

Value compute_normal_density(Value x) { return exp(x * x * -0.5) * kPeakDensity; }

/// cdf(-a) / e^(-a^2 / 2)
constexpr double compute_scaled_cdf(double a) {
  return simd::compute_scaled_erfc(a * kInverseSqrt2) / 2;
}

/// The ratio of gelu's derivative at -a to e^(-a^2 / 2) has this secant through 0 and its root.
constexpr double kSecantSlope = [] {
  double root = 0.75;
  for (int i = 0; i < 60; ++i) root = (root + compute_scaled_cdf(root) / kPeakDensity) / 2;
  return 0.5 / root;
}();

// gelu's tail, and its derivative's, are a simple factor times e^(-a^2 / 2) times one of these
// corrections, which are 1 at 0. A polynomial in s = a / (a + kPole) approximates its logarithm.
constexpr double kPole = 3;

constexpr double compute_tail_correction(double a) {
  return compute_scaled_cdf(a) * 2 * (a + kPole) / kPole;
}

constexpr double compute_derivative_correction(double a) {
  return (compute_scaled_cdf(a) - kPeakDensity * a) / (0.5 - kSecantSlope * a);
}

/// The polynomial p for which e^(-s * p(s) / 2) = correction(a).
template <int Terms, class Correction>
consteval simd::Polynomial<Terms> fit_exponent(Correction correction) {
  return simd::fit_weighted<Terms>(
      [=](double s) { return -2 * simd::compute_log(correction(kPole * s / (1 - s))) / s; },
      [](double s) { return s; }, 0, kGeluLimit / (kGeluLimit + kPole));
}

}  // namespace

Value decompose_gelu(Arguments arguments) {
  const Value x = arguments[0];
  if (arguments.precision == Precision::float64) return x * compute_normal_cdf(x);
  const Value a = clamp_magnitude(x, kGeluLimit);
  const Value s = a / (a + kPole);
  if (arguments.precision == Precision::half) {
    constexpr auto kExponent = fit_exponent<5>(compute_tail_correction);
    const Value exponent = mul_add(s, evaluate_stretched(kExponent, s), a * a);
    const Value decay = compute_rough_decay(0.5, exponent, kPole / 2);
    return neg_mul_add(s, decay, compute_positive_part(x));
  }
  constexpr auto kExponent = fit_exponent<9>(compute_tail_correction);
  const Value tail =
      Decay::from_products(0.5, a, a, s, evaluate_stretched(kExponent, s)).multiply(s);
  return mul_add(tail, -kPole / 2 / kDecayScale, compute_positive_part(x));
}

Value decompose_gelu_derivative(Arguments arguments) {
  const Value x = arguments[0];
  if (arguments.precision == Precision::float64) {
    const Value cdf = compute_normal_cdf(x);
    return mul_add(x, compute_normal_density(x), cdf);
  }
  const Value a = clamp_magnitude(x, kGeluLimit);
  const Value s = a / (a + kPole);
  if (arguments.precision == Precision::half) {
    constexpr auto kExponent = fit_exponent<4>(compute_derivative_correction);
    const Value exponent = mul_add(s, evaluate_stretched(kExponent, s), a * a);
    const Value decay = compute_rough_decay(0.5, exponent);
    return reflect_derivative(x, decay * mul_add(a, -kSecantSlope, 0.5));
  }
  constexpr auto kExponent = fit_exponent<8>(compute_derivative_correction);
  const Decay decay = Decay::from_products(0.5, a, a, s, evaluate_stretched(kExponent, s));
  const Value secant = fused_mul_add(a, -kSecantSlope / kDecayScale, 0.5 / kDecayScale);
  return reflect_derivative(x, decay.multiply(secant));
}

Tangent differentiate_gelu(const DerivativeContext& context) {
  return context.tangent * record<Value>(Opcode::gelu_derivative, context.arguments[0]);
}

Tangent differentiate_gelu_derivative(const DerivativeContext& context) {
  const Value x = context.arguments[0];
  const Value density = compute_normal_density(x);
  const Value doubled = density * 2.0;
  return context.tangent * neg_mul_add(density * x, x, doubled);
}

}  // namespace tilewise::ir
