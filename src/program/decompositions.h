// The operations that are not primitives, in terms of other operations.
#pragma once

#include "kernels/simd/approximation.h"
#include "program/operations.h"

namespace tilewise::ir {

/// Horner's rule.
template <int Terms>
Value evaluate_polynomial(const simd::Polynomial<Terms>& polynomial, Value x) {
  Value sum = static_cast<float>(polynomial.coefficients[Terms - 1]);
  for (int i = Terms - 2; i >= 0; --i) {
    sum = mul_add(sum, x, static_cast<float>(polynomial.coefficients[i]));
  }
  return sum;
}

inline Value decompose_neg_mul_add(Arguments a) { return mul_add(-a[0], a[1], a[2]); }

/// The CPU overrides this, and on CUDA mul_add is always fused in float32.
inline Value decompose_fused_mul_add(Arguments a) { return mul_add(a[0], a[1], a[2]); }

inline Value decompose_biased_exp2(Arguments a) { return exp((a[0] - kExp2Bias) * simd::kLn2); }

inline Value decompose_clamp(Arguments a) { return min(max(a[0], a[1]), a[2]); }

inline Value decompose_signbit(Arguments a) {
  return Value(NodeRef{(copysign(1.0f, a[0]) < 0.0f).id});
}

inline Value decompose_not_equal(Arguments a) { return Value(NodeRef{(!(a[0] == a[1])).id}); }

inline Value decompose_isnan(Arguments a) { return Value(NodeRef{(a[0] != a[0]).id}); }

inline Value decompose_isfinite(Arguments a) { return Value(NodeRef{(abs(a[0]) < kInfinity).id}); }

inline Value decompose_rough_round_to_bfloat16(Arguments a) {
  return round_to(a[0], DType::bfloat16);
}

inline Value decompose_round(Arguments a) {
  constexpr float kShifter = 0x1p23f;  // Every float from here up is an integer.
  const Value magnitude = abs(a[0]);
  const Value rounded = copysign(magnitude + kShifter - kShifter, a[0]);
  return select(magnitude < kShifter, rounded, a[0]);
}

inline Value decompose_floor(Arguments a) {
  const Value nearest = round(a[0]);
  const Value lower = nearest - 1.0f;
  return select(nearest > a[0], lower, nearest);
}

inline Value decompose_ceil(Arguments a) { return -floor(-a[0]); }

inline Value decompose_sign(Arguments a) {
  const Value unit = copysign(1.0f, a[0]);
  const Value magnitude = abs(a[0]);
  return select(magnitude > 0.0f, unit, magnitude);
}

/// For operations that only a pass reads, or that do nothing in float32.
inline Value decompose_identity(Arguments a) { return a[0]; }

inline Value decompose_rough_sqrt(Arguments a) { return sqrt(a[0]); }

inline Value decompose_rsqrt(Arguments a) { return 1.0f / sqrt(a[0]); }

/// Two divisions, because x * x would overflow too soon.
inline Value decompose_inverse_square(Arguments a) { return 1.0f / a[0] / a[0]; }

inline Value decompose_tanh(Arguments a) {
  constexpr float kSaturated = 10;  // From here the result rounds to 1.
  const Value magnitude = abs(a[0]);
  const Value growth = expm1(select(magnitude > kSaturated, kSaturated, magnitude) * 2.0f);
  return copysign(growth / (growth + 2.0f), a[0]);
}

/// Accurate down to the subnormals.
inline Value decompose_sigmoid(Arguments a) {
  const Value decay = exp(-abs(a[0]));
  return select(a[0] < 0.0f, decay, 1.0f) / (decay + 1.0f);
}

inline Value decompose_tanh_derivative(Arguments a) {
  const Value decay = exp(-abs(a[0]));
  const Value sech = decay / mul_add(decay * decay, 0.5f, 0.5f);
  return sech * sech;
}

inline Value decompose_sigmoid_derivative(Arguments a) {
  const Value decay = exp(-abs(a[0]));
  return decay / mul_add(decay, decay + 2.0f, 1.0f);
}

/// p(t) / t for decompose_erfc, from t - 0.5.
constexpr double compute_erfc_slope(double centered) {
  const double t = centered + 0.5;
  const double x = 2 * t / (1 - t);
  return (simd::compute_scaled_erfc(x) * (1 + 2 * x) - 1) / t;
}

inline constexpr float kErfcLimit = 10.25f;  // From here erfc rounds to 0.
inline constexpr auto kErfcSlope =
    simd::fit<10>(compute_erfc_slope, -0.5, kErfcLimit / (kErfcLimit + 2) - 0.5);

/// For x >= 0, erfc(x) = e^(-x^2) (1 + p(t)) / (1 + 2x), where t = x / (x + 2) and p is small.
inline Value decompose_erfc(Arguments a) {
  const Value x = min(abs(a[0]), kErfcLimit);
  const Value t = x / (x + 2.0f);
  // Centering t makes the terms cancel less.
  const Value p = t * evaluate_polynomial(kErfcSlope, t - 0.5f);

  // `high` has 12 bits, so its square is exact even without a fused multiply-add.
  constexpr float kShifter = 0x1p15f;
  const Value high = x + kShifter - kShifter;
  const Value square = x * x;
  const Value square_excess = mul_add(high - x, high + x, square - high * high);
  const Value divisor = mul_add(x, 2.0f, 1.0f);
  const Value divisor_excess = mul_add(x, -2.0f, divisor - 1.0f) / divisor;
  const Value correction = mul_add(square_excess + divisor_excess, p + 1.0f, p);

  const Value decay = exp(-square);
  const Value tail = mul_add(decay, correction, decay) / divisor;
  const Value complement = 2.0f - tail;
  return select(a[0] < 0.0f, complement, tail);
}

inline constexpr auto kAtanTail = simd::fit<9>(simd::atan_tail, 0, 1);

/// Above 1, atan(x) = pi / 2 - atan(1 / x).
inline Value decompose_atan(Arguments a) {
  const Value magnitude = abs(a[0]);
  const Value t = min(magnitude, 1.0f / magnitude);
  const Value square = t * t;
  const Value tail = evaluate_polynomial(kAtanTail, square);
  const Value angle = mul_add(t * square, tail, t);
  const Value complement = static_cast<float>(std::numbers::pi / 2) - angle;
  return copysign(select(magnitude > 1.0f, complement, angle), a[0]);
}

// The next three lose a few bits, so an engine that meets the table's bounds overrides them.

/// Multiplies twice by the root of 1 / cosh(x). That is at most 1, so it neither overflows the
/// numerator nor magnifies a subnormal's rounding.
inline Value decompose_over_cosh(Arguments a) {
  constexpr float kLnRootHalf = -0.34657359f;
  // Past 200 every finite numerator gives 0, but the root may be 0 only when x is infinite.
  const Value magnitude = abs(a[1]);
  const Value capped = mul_add(magnitude, 0x1p-149f, min(magnitude, 200.0f));
  const Value h = exp(mul_add(capped, -0.5f, kLnRootHalf));  // 1 / cosh(x) = h^2 / (h^4 + 1/4)
  const Value square = h * h;
  const Value root = h / sqrt(mul_add(square, square, 0.25f));
  return a[0] * root * root;
}

inline Value decompose_pow_of_sum(Arguments a) {
  return record<Value>(Opcode::pow, a[0] + a[1], a[2]);
}

inline Value decompose_pow1pm1(Arguments a) { return expm1(log1p(a[0]) * a[1]); }

inline Value decompose_pow(Arguments a) {
  return record<Value>(Opcode::scaled_pow, Value(1.0f), a[0], a[1]);
}

}  // namespace tilewise::ir
