#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

inline constexpr double kMishLimit = 21;  // From here the slope rounds to 1, in float64 too.

/// With e = e^x and n = e * (e + 2), tanh(softplus(x)) = n / (n + 2).
template <class V>
TILEWISE_FORMULA V compute_mish(const V& x) {
  const V clamped = clamp(x, -kInfinity, kMishLimit);
  const V e = exp(clamped);
  const V n = e * (e + 2);
  const V gate = n / (n + 2);
  const V reciprocal = 2 / (n + 2);
  const V gate_slope = mul_add(e, e, e) * reciprocal * reciprocal;
  return with_slope(x * gate, x, set_nan_at_infinity(mul_add(clamped, gate_slope, gate), x));
}

/// The same, arranged so that most roundings are in terms that are small beside the result.
template <class V>
TILEWISE_FORMULA V compute_compensated_mish(const V& x) {
  const V clamped = clamp(x, -kInfinity, kMishLimit);
  const ShiftedExponent<V> shifted(clamped, 1);
  const V e = exp(shifted.exponent);
  const V inverse = 1 / (e + 2);
  const V divisor = mul_add(e, 1 - inverse, 1);
  const V gate = e / divisor;

  // gate = e * (1 - gate_deficit), and its derivative is gate * (1 - slope_deficit).
  const V gate_deficit = neg_mul_add(gate, inverse, gate);
  const V slope_deficit = mul_add(gate * inverse, e * inverse, gate_deficit);
  const V deficit = mul_add(slope_deficit, 1 - gate_deficit, gate_deficit);
  const V negative_slope = e * ((x + 1) - mul_add(x, deficit, gate_deficit)) * shifted.factor;
  const V complement = 2 * inverse / divisor;  // 1 - gate
  const V positive_slope = 1 + complement * mul_add(clamped * 2, gate_deficit, -1);
  const V slope = select(x < 0, negative_slope, positive_slope);
  return with_slope(x * shifted.factor * gate, x, set_nan_at_infinity(slope, x));
}

struct Mish : Activation {
  static constexpr char docstring[] = "x * tanh(softplus(x)).";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "Mish";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = needs_compensation(input) ? compute_compensated_mish(input) : compute_mish(input);
  }
};

}  // namespace tilewise::nn::ops
