// The terms that several optimizers share. Their options are scalars, so that an operator has few
// kernels, and the scalars are combined in float64.
#pragma once

#include "tilewise/formula.h"

namespace tilewise::detail {

inline double compute_bias_correction(double beta, const Step& step) {
  return 1 - pow(beta, static_cast<double>(step.count));
}

/// x + coefficient * y, and x for a coefficient of 0 even where y is infinite.
template <class V>
TILEWISE_FORMULA V add_optional_term(const V& x, const V& y, double coefficient) {
  return select(V(coefficient) == 0.0, x, mul_add(y, coefficient, x));
}

/// An exponential moving average. Rounding a beta of 0.99999 to float32 would change 1 - beta by
/// 0.14%, so beta is the sum of two parts. Both are positive, which keeps an infinite average
/// infinite.
class MovingAverage {
 public:
  MovingAverage(double beta, double sample_weight)
      : beta_high_(static_cast<float>(beta * (1 - 0x1p-20))),
        beta_low_(beta - beta_high_),
        sample_weight_(sample_weight) {}
  explicit MovingAverage(double beta) : MovingAverage(beta, 1 - beta) {}

  /// beta * average
  template <class V>
  TILEWISE_FORMULA V apply_decay(const V& average) const {
    return mul_add(average, beta_high_, average * beta_low_);
  }

  /// beta * average + sample_weight * sample
  template <class V>
  TILEWISE_FORMULA V add_sample(const V& average, const V& sample) const {
    return add_term(average, sample * sample_weight_);
  }

  /// beta * average + sample_weight * sample^2
  template <class V>
  TILEWISE_FORMULA V add_square(const V& average, const V& sample) const {
    return add_term(average, sample * sample_weight_ * sample);
  }

  /// beta * average + term
  template <class V>
  TILEWISE_FORMULA V add_term(const V& average, const V& term) const {
    return mul_add(average, beta_high_, mul_add(average, beta_low_, term));
  }

 private:
  double beta_high_;
  double beta_low_;
  double sample_weight_;
};

}  // namespace tilewise::detail
