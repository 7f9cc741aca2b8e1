// Exponentials of negative arguments, from which the activations' tails are computed.
#pragma once

#include <cmath>

#include "kernels/simd/approximation.h"
#include "program/operations.h"

namespace tilewise::ir {

/// Multiplying by 2^kDecayScaleBits keeps every e^-x normal for x up to 120.
inline constexpr int kDecayScaleBits = 48;
inline constexpr double kDecayScale = 1LL << kDecayScaleBits;

constexpr double truncate_to_grid(double x, double grid) {
  return static_cast<int>(x / grid) * grid;
}

/// `factor` times the polynomial at `stretch` times x, by Horner's rule.
template <int Terms>
Value evaluate_stretched(const simd::Polynomial<Terms>& polynomial, Value x, double factor = 1,
                         double stretch = 1) {
  const auto get_coefficient = [&](int i) {
    return polynomial.coefficients[i] * factor * std::pow(stretch, i);
  };
  Value sum = get_coefficient(Terms - 1);
  for (int i = Terms - 2; i >= 0; --i) sum = fused_mul_add(sum, x, get_coefficient(i));
  return sum;
}

/// The integer k nearest to a * b.
struct BinaryExponent {
  Value biased;

  BinaryExponent(Value a, Value b) : biased(mul_add(a, b, kExp2Bias + kDecayScaleBits)) {}

  Value get_negated() const { return (kExp2Bias + kDecayScaleBits) - biased; }

  /// 2^k * kDecayScale
  Value get_scaled_power() const { return record<Value>(Opcode::biased_exp2, biased); }
};

/// factor * e^(-rate * x) within 2^-13, which suits a 16-bit result.
inline Value compute_rough_decay(double rate, Value x, double factor = 1) {
  constexpr auto kSeries = simd::fit_weighted<3>(
      simd::exp2m1_over_x, [](double f) { return f / simd::compute_exp(f * simd::kLn2); }, -0.5,
      0.5);
  const Value binary_rate = -rate * simd::kLog2e;
  const BinaryExponent exponent(x, binary_rate);
  const Value fraction = mul_add(x, binary_rate, exponent.get_negated());
  const double unscaled = factor / kDecayScale;
  const Value mantissa =
      mul_add(evaluate_stretched(kSeries, fraction, unscaled), fraction, unscaled);
  return mantissa * exponent.get_scaled_power();
}

/// kDecayScale * e^(-rate * x) = power * (1 + remainder * ratio), for a float32 result.
struct Decay {
  Value power;
  Value remainder;
  Value ratio;

  /// For an exact x.
  static Decay from_value(double rate, Value x) {
    const Reduction reduction(rate, x);
    return reduction.finish(neg_mul_add(reduction.count, reduction.period_high, x));
  }

  /// For x = a * b + c * d, where neither product is rounded and the second is small.
  static Decay from_products(double rate, Value a, Value b, Value c, Value d) {
    const Reduction reduction(rate, mul_add(c, d, a * b));
    const Value partial = fused_mul_add(a, b, reduction.count * -reduction.period_high);
    return reduction.finish(fused_mul_add(c, d, partial));
  }

  Value evaluate() const { return fused_mul_add(remainder, ratio, 1.0) * power; }

  /// One rounding fewer than factor * evaluate().
  Value multiply(Value factor) const {
    return fused_mul_add(factor, remainder * ratio, factor) * power;
  }

 private:
  /// x = count * period + remainder, where the exponential halves over each period.
  struct Reduction {
    double rate;
    double period = simd::kLn2 / rate;
    double period_high = truncate_to_grid(period, 0x1p-13);  // Its product with count is exact.
    BinaryExponent exponent;
    Value count = exponent.get_negated();

    Reduction(double decay_rate, Value x) : rate(decay_rate), exponent(x, -1 / period) {}

    /// `partial` is x - count * period_high.
    Decay finish(Value partial) const {
      constexpr auto kSeries =
          simd::fit<6>([](double r) { return simd::exp_series(r, 1); }, -0.3467, 0.3467);
      const Value rest = mul_add(count, period_high - period, partial);
      return {exponent.get_scaled_power(), rest, evaluate_stretched(kSeries, rest, -rate, -rate)};
    }
  };
};

}  // namespace tilewise::ir
