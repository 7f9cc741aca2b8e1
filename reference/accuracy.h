// The error of a result against its float64 reference value.
#pragma once

#include <cmath>
#include <optional>

#include "tilewise/dtype.h"
#include "tilewise/runtime.h"

namespace tilewise::reference {

/// The engine that test cases run on, and whose bounds apply.
inline Engine engine = Engine::cpu;

/// The error that the contract allows, in ULP. 0.5 means the float32 result, correctly rounded.
struct ErrorBound {
  double float32;
  double half_precision;

  double get_limit(DType dtype) const { return dtype == DType::float32 ? float32 : half_precision; }
};

struct Expected {
  double value = 0;
  ErrorBound bound = {};
  std::optional<double> scale = {};  // The magnitude whose ULP is the unit, if not the value's.
  bool is_specified = true;          // Whether the contract covers the inputs.
  bool checks_zero_sign = true;
};

/// Infinite for a wrong NaN, a wrong infinity or a zero of the wrong sign; 0 unless `is_specified`.
double compute_ulp_error(float actual, const Expected& expected, DType dtype);

bool is_within_bound(float actual, const Expected& expected, DType dtype);

}  // namespace tilewise::reference
