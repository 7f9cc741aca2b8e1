// The operations of src/program/float64.h, on CUDA's math library.
#pragma once

#include "kernels/cuda/operations.h"

namespace tilewise::cuda {

TILEWISE_DEVICE double abs(double x) { return ::fabs(x); }
TILEWISE_DEVICE double copysign(double magnitude, double x) { return ::copysign(magnitude, x); }
TILEWISE_DEVICE double mul_add(double a, double b, double c) { return a * b + c; }
TILEWISE_DEVICE double min(double a, double b) { return a < b || a != a ? a : b; }
TILEWISE_DEVICE double max(double a, double b) { return a > b || a != a ? a : b; }
TILEWISE_DEVICE bool isnan(double x) { return x != x; }
TILEWISE_DEVICE bool isfinite(double x) { return abs(x) < get_infinity(); }
TILEWISE_DEVICE double select(bool mask, double yes, double no) { return mask ? yes : no; }

TILEWISE_DEVICE double round_to_float16(double x) { return round_to_float16(round_to_odd(x)); }
TILEWISE_DEVICE double round_to_bfloat16(double x) { return round_to_bfloat16(round_to_odd(x)); }
TILEWISE_DEVICE double round_to_float32(double x) { return static_cast<float>(x); }
TILEWISE_DEVICE double floor(double x) { return ::floor(x); }
TILEWISE_DEVICE double ceil(double x) { return ::ceil(x); }
TILEWISE_DEVICE double round(double x) { return ::rint(x); }
TILEWISE_DEVICE double sign(double x) { return x > 0 ? 1 : (x < 0 ? -1 : (x == 0 ? 0 : x)); }

/// To kDigits significant bits, in a type whose smallest normal number is `min_normal`.
template <int kDigits>
TILEWISE_DEVICE double round_digits_stochastically(double x, double uniform, double min_normal) {
  if (!isfinite(x)) return x;
  const double binade = double_from_bits(__double_as_longlong(x) & 0x7ff0000000000000);
  const double ulp = max(binade, min_normal) / (1 << (kDigits - 1));
  const double multiples = abs(x) / ulp;
  const double truncated = floor(multiples);
  return copysign((truncated + (multiples - truncated >= 1 - uniform ? 1 : 0)) * ulp, x);
}

// The second rounding only turns an overflow into infinity.
TILEWISE_DEVICE double stochastic_round_to_float16(double x, double uniform) {
  return round_to_float16(round_digits_stochastically<11>(x, uniform, 0x1p-14));
}
TILEWISE_DEVICE double stochastic_round_to_bfloat16(double x, double uniform) {
  return round_to_bfloat16(round_digits_stochastically<8>(x, uniform, 0x1p-126));
}

TILEWISE_DEVICE double sqrt(double x) { return ::sqrt(x); }
TILEWISE_DEVICE double rsqrt(double x) { return 1 / ::sqrt(x); }
TILEWISE_DEVICE double exp(double x) { return ::exp(x); }
TILEWISE_DEVICE double expm1(double x) { return ::expm1(x); }
TILEWISE_DEVICE double log(double x) { return ::log(x); }
TILEWISE_DEVICE double log1p(double x) { return ::log1p(x); }
TILEWISE_DEVICE double tanh(double x) { return ::tanh(x); }
TILEWISE_DEVICE double over_cosh(double numerator, double x) { return numerator / ::cosh(x); }
TILEWISE_DEVICE double erf(double x) { return ::erf(x); }
TILEWISE_DEVICE double erfc(double x) { return ::erfc(x); }
TILEWISE_DEVICE double sin(double x) { return ::sin(x); }
TILEWISE_DEVICE double cos(double x) { return ::cos(x); }
TILEWISE_DEVICE double atan(double x) { return ::atan(x); }
TILEWISE_DEVICE double power(double x, double exponent) { return ::pow(x, exponent); }

TILEWISE_DEVICE double sigmoid(double x) {
  const double decay = exp(-abs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

TILEWISE_DEVICE double tanh_derivative(double x) { return over_cosh(over_cosh(1.0, x), x); }
TILEWISE_DEVICE double sigmoid_derivative(double x) { return tanh_derivative(x / 2) / 4; }

}  // namespace tilewise::cuda
