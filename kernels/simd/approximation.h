// Polynomial coefficients, worked out by the compiler so that the source holds no magic numbers.
#pragma once

#include <numbers>

namespace tilewise::simd {

inline constexpr double kLn2 = std::numbers::ln2;
inline constexpr double kLog2e = std::numbers::log2e;

// Taylor series without their first terms, and divided by the first power left, so that they are
// as precise at zero as anywhere.

/// 1/first! + x/(first + step)! + x^2/(first + 2 step)! + ...
constexpr double exp_series(double x, int first, int step = 1) {
  double term = 1;
  for (int n = 2; n <= first; ++n) term /= n;
  double sum = 0;
  // Stops before a term underflows, which a compiler may reject in a constant.
  for (int n = first; n < 40 && term * term > 1e-60; n += step) {
    sum += term;
    term *= x;
    for (int k = n + 1; k <= n + step; ++k) term /= k;
  }
  return sum;
}

/// 1/first + x/(first + step) + x^2/(first + 2 step) + ..., for |x| <= 0.5.
constexpr double log_series(double x, int first, int step = 1) {
  double sum = 0;
  for (int k = 60; k >= 0; --k) sum = sum * x + 1.0 / (first + k * step);
  return sum;
}

/// (2^x - 1) / x
constexpr double exp2m1_over_x(double x) { return kLn2 * exp_series(x * kLn2, 1); }

/// log2(1 + x) / x
constexpr double log2p1_over_x(double x) { return kLog2e * log_series(-x, 1); }

/// (sin(x) - x) / x^3, from x^2.
constexpr double sin_tail(double square) { return -exp_series(-square, 3, 2); }

/// (cos(x) - 1) / x^2, from x^2.
constexpr double cos_tail(double square) { return -exp_series(-square, 2, 2); }

/// (atan(x) - x) / x^3, from x^2, by Euler's series. For 0 < |x| <= 1.
constexpr double atan_tail(double square) {
  double sum = 0;
  for (int n = 60; n > 0; --n) sum = 1 + sum * 2 * n / (2 * n + 1) * square / (1 + square);
  return (sum / (1 + square) - 1) / square;
}

/// e^x, for |x| <= 32.
constexpr double compute_exp(double x) {
  double power = exp_series(x / 32, 0);
  for (int i = 0; i < 5; ++i) power *= power;
  return power;
}

/// ln(x), for 0 < x <= 1.
constexpr double compute_log(double x) {
  int exponent = 0;
  while (x < 0.7) {
    x *= 2;
    --exponent;
  }
  return exponent * kLn2 + (x - 1) * log_series(1 - x, 1);
}

/// e^(x^2) erfc(x), for x >= 0: a power series, and from 2 up a continued fraction.
constexpr double compute_scaled_erfc(double x) {
  double sum = x;
  if (x >= 2) {
    for (int n = 60; n > 0; --n) sum = x + n / (2 * sum);
    return std::numbers::inv_sqrtpi / sum;
  }
  for (int n = 40; n > 0; --n) sum = x + sum * 2 * x * x / (2 * n + 1);
  return compute_exp(x * x) - 2 * std::numbers::inv_sqrtpi * sum;
}

template <int Count>
struct Split {
  float pieces[Count];  // The largest first.
};

/// pi / 2 as a sum of floats. All but the last have `digits` significant bits.
template <int Count>
consteval Split<Count> split_half_pi(int digits) {
  double high = std::numbers::pi / 2;
  constexpr double kLow = 6.123233995736766e-17;  // What the double lacks: cos(high).
  Split<Count> result = {};
  for (int i = 0; i < Count; ++i) {
    // Veltkamp's rounding to fewer bits.
    const double rest = high + kLow;
    const double scaled =
        rest * static_cast<double>((1LL << (53 - (i + 1 < Count ? digits : 24))) + 1);
    result.pieces[i] = static_cast<float>(scaled - (scaled - rest));
    high -= result.pieces[i];
  }
  return result;
}

constexpr double get_chebyshev_node(int index, int count, double low, double high) {
  const double angle = std::numbers::pi * (index + 0.5) / count;
  return (high + low) / 2 + (high - low) / 2 * exp_series(-angle * angle, 0, 2);
}

template <int Terms>
struct Polynomial {
  double coefficients[Terms];  // The constant first.
};

/// Interpolates f at the Chebyshev nodes of [low, high], which is within a bit of the best fit.
template <int Terms, class F>
consteval Polynomial<Terms> fit(F f, double low, double high) {
  double nodes[Terms] = {};
  double differences[Terms] = {};
  for (int i = 0; i < Terms; ++i) {
    nodes[i] = get_chebyshev_node(i, Terms, low, high);
    differences[i] = f(nodes[i]);
  }
  for (int order = 1; order < Terms; ++order) {
    for (int i = Terms - 1; i >= order; --i) {
      differences[i] = (differences[i] - differences[i - 1]) / (nodes[i] - nodes[i - order]);
    }
  }
  Polynomial<Terms> result = {};
  double* c = result.coefficients;
  for (int i = Terms - 1; i >= 0; --i) {  // Multiplies out Newton's form.
    for (int k = Terms - 1; k > 0; --k) c[k] = c[k - 1] - nodes[i] * c[k];
    c[0] = differences[i] - nodes[i] * c[0];
  }
  return result;
}

/// Minimizes the squares of weight(x) times the error, which takes fewer terms than `fit` where the
/// weight varies widely. It projects f onto polynomials that are orthogonal under that weight.
template <int Terms, class F, class Weight>
consteval Polynomial<Terms> fit_weighted(F f, Weight weight, double low, double high) {
  struct Sample {
    double x, residual, basis, previous_basis;  // All but x are multiplied by the weight.
  } samples[3 * Terms] = {};
  for (int i = 0; i < 3 * Terms; ++i) {
    const double x = get_chebyshev_node(i, 3 * Terms, low, high);
    samples[i] = {x, f(x) * weight(x), weight(x), 0};
  }
  Polynomial<Terms> result = {};
  double basis[Terms] = {1};
  double previous_basis[Terms] = {};
  double previous_norm = 1;
  for (int degree = 0; degree < Terms; ++degree) {
    double norm = 0, moment = 0, projection = 0;
    for (const Sample& sample : samples) {
      norm += sample.basis * sample.basis;
      moment += sample.basis * sample.basis * sample.x;
      projection += sample.basis * sample.residual;
    }
    // The three-term recurrence, on values and on coefficients.
    const auto advance = [&](double& current, double& previous, double times_x) {
      const double next = times_x - moment / norm * current - norm / previous_norm * previous;
      previous = current;
      current = next;
    };
    for (Sample& sample : samples) {
      sample.residual -= projection / norm * sample.basis;
      advance(sample.basis, sample.previous_basis, sample.basis * sample.x);
    }
    for (int k = Terms - 1; k >= 0; --k) {
      result.coefficients[k] += projection / norm * basis[k];
      advance(basis[k], previous_basis[k], k > 0 ? basis[k - 1] : 0);
    }
    previous_norm = norm;
  }
  return result;
}

}  // namespace tilewise::simd
