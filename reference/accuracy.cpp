#include "reference/accuracy.h"

#include <algorithm>

#include "reference/array.h"

namespace tilewise::reference {
namespace {

struct FloatFormat {
  int digits;
  int max_exponent;
};

FloatFormat get_float_format(DType dtype) {
  if (dtype == DType::float16) return {11, 15};
  return {dtype == DType::bfloat16 ? 8 : 24, 127};
}

/// In float32 it is 2^-15 of the scale, but never less than the smallest subnormal.
double compute_ascend_bound(const Expected& expected, DType dtype) {
  const double scale = std::abs(expected.scale.value_or(expected.value));
  if (dtype != DType::float32 || !(scale < HUGE_VAL)) return 1;
  const double magnitude = std::min(scale, 0x1p128);
  return std::max(1.0,
                  std::ldexp(magnitude, 23 - 15 - std::clamp(std::ilogb(magnitude), -126, 127)));
}

}  // namespace

double compute_ulp_error(float actual, const Expected& expected, DType dtype) {
  const double exact = expected.value;
  if (!expected.is_specified) return 0;
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) && std::isnan(actual) ? 0 : HUGE_VAL;
  }
  if (std::isinf(exact)) return actual == exact ? 0 : HUGE_VAL;
  if (exact == 0 && actual == 0) {
    return !expected.checks_zero_sign || std::signbit(exact) == std::signbit(actual) ? 0 : HUGE_VAL;
  }
  // Overflow counts as the next value past the largest.
  const auto [digits, max_exponent] = get_float_format(dtype);
  const double overflow = std::ldexp(1.0, max_exponent + 1);
  const double difference =
      std::clamp<double>(actual, -overflow, overflow) - std::clamp(exact, -overflow, overflow);
  const int exponent =
      std::clamp(std::ilogb(expected.scale.value_or(exact)), 1 - max_exponent, max_exponent);
  return std::ldexp(std::abs(difference), digits - 1 - exponent);
}

bool is_within_bound(float actual, const Expected& expected, DType dtype) {
  const double error = compute_ulp_error(actual, expected, dtype);
  double bound = expected.bound.get_limit(dtype);
  if (engine == Engine::ascend_sim && bound > 0.5) bound = compute_ascend_bound(expected, dtype);
  if (bound > 0.5) return error <= bound;
  return std::isnan(actual)
             ? error == 0
             : error < 1 && actual == round_to_dtype(dtype, static_cast<float>(expected.value));
}

}  // namespace tilewise::reference
