// Each activation is x * cdf(x) for a symmetric distribution. So with a = |x|, it is max(x, 0)
// minus the tail a * cdf(-a), and its derivatives at a and at -a add up to 1.
#pragma once

#include "program/operations.h"

namespace tilewise::ir {

/// From `limit`, the tail and its derivative must round to 0 in float32.
inline Value clamp_magnitude(Value x, double limit) { return clamp(abs(x), -kInfinity, limit); }

/// max(x, 0), but NaN at -infinity.
inline Value compute_positive_part(Value x) { return mul_add(abs(x), 0.5, x * 0.5); }

/// The derivative at x, from that at -|x|. It is NaN at an infinity.
inline Value reflect_derivative(Value x, Value tail) {
  const Value complement = 1.0 - tail;
  return mul_add(x, 0.0, select(x < 0.0, tail, complement));
}

/// x * sigmoid(z), from decay = scale * e^-|z|.
inline Value combine_logistic(Value x, Value a, Value decay, double scale) {
  const Value product = a * decay;
  const Value tail = product / (decay + scale);
  return compute_positive_part(x) - tail;
}

/// The derivative of x * sigmoid(z), from decay = e^-|z| and linear = 1 - x * z'(x).
inline Value combine_rough_logistic_derivative(Value x, Value decay, Value linear) {
  const Value sum = decay + 1.0;
  return reflect_derivative(x, decay * (decay + linear) / (sum * sum));
}

inline Value record_sigmoid_derivative(Value x) {
  return record<Value>(Opcode::sigmoid_derivative, x);
}

}  // namespace tilewise::ir
