// What each elementwise operation means, in float64.
#pragma once

#include <cmath>

#include "kernels/program/trace.h"
#include "tilewise/float16.h"

namespace tilewise::ir {

/// In a type of `kDigits` significant bits, whose normal numbers start at 2^kMinExponent.
template <int kDigits, int kMinExponent>
double compute_narrow_ulp(double x) {
  const int exponent = std::ilogb(x) < kMinExponent ? kMinExponent : std::ilogb(x);
  return std::ldexp(1.0, exponent - (kDigits - 1));
}

/// Rounds once. Converting through float would round twice.
template <class T, int kDigits, int kMinExponent>
double round_to_narrow(double x) {
  if (!std::isfinite(x) || x == 0) return x;
  const double ulp = compute_narrow_ulp<kDigits, kMinExponent>(x);
  return static_cast<float>(T(static_cast<float>(std::nearbyint(x / ulp) * ulp)));
}

inline double round_to_float16(double x) { return round_to_narrow<float16, 11, -14>(x); }
inline double round_to_bfloat16(double x) { return round_to_narrow<bfloat16, 8, -126>(x); }

template <class T, int kDigits, int kMinExponent>
double stochastic_round_to_narrow(double x, double uniform) {
  if (!std::isfinite(x) || x == 0) return x;
  const double ulp = compute_narrow_ulp<kDigits, kMinExponent>(x);
  const double truncated = std::trunc(x / ulp);
  const double carry = std::fabs(x / ulp - truncated) >= 1 - uniform ? 1 : 0;
  return static_cast<float>(T(static_cast<float>((truncated + std::copysign(carry, x)) * ulp)));
}

inline double stochastic_round_to_float16(double x, double uniform) {
  return stochastic_round_to_narrow<float16, 11, -14>(x, uniform);
}
inline double stochastic_round_to_bfloat16(double x, double uniform) {
  return stochastic_round_to_narrow<bfloat16, 8, -126>(x, uniform);
}

/// Calls visit(function), where function(a, b, c) computes the operation and ignores the arguments
/// that it lacks. A mask is 0 or 1. A Program in float64 precision has no other elementwise
/// operation, once it has been through decompose_for_float64.
template <class Visit>
void visit_float64_function(Opcode opcode, Visit visit) {
#define TILEWISE_CASE(name, expression)                                                         \
  case Opcode::name:                                                                            \
    return visit([](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { \
      return expression;                                                                        \
    })
  switch (opcode) {
    TILEWISE_CASE(negate, -a);
    TILEWISE_CASE(abs, std::fabs(a));
    TILEWISE_CASE(copysign, std::copysign(a, b));
    TILEWISE_CASE(add, a + b);
    TILEWISE_CASE(subtract, a - b);
    TILEWISE_CASE(multiply, a * b);
    TILEWISE_CASE(divide, a / b);
    TILEWISE_CASE(mul_add, a * b + c);
    TILEWISE_CASE(min, a < b || a != a ? a : b);
    TILEWISE_CASE(max, a > b || a != a ? a : b);
    TILEWISE_CASE(equal, a == b);
    TILEWISE_CASE(less, a < b);
    TILEWISE_CASE(less_equal, a <= b);
    TILEWISE_CASE(greater, a > b);
    TILEWISE_CASE(greater_equal, a >= b);
    TILEWISE_CASE(isnan, std::isnan(a));
    TILEWISE_CASE(isfinite, std::isfinite(a));
    TILEWISE_CASE(logical_and, a * b);
    TILEWISE_CASE(logical_or, a + b - a * b);
    TILEWISE_CASE(logical_not, 1 - a);
    TILEWISE_CASE(select, a != 0 ? b : c);
    TILEWISE_CASE(round_to_float16, round_to_float16(a));
    TILEWISE_CASE(round_to_bfloat16, round_to_bfloat16(a));
    TILEWISE_CASE(round_to_float32, static_cast<float>(a));
    TILEWISE_CASE(stochastic_round_to_float16, stochastic_round_to_float16(a, b));
    TILEWISE_CASE(stochastic_round_to_bfloat16, stochastic_round_to_bfloat16(a, b));
    TILEWISE_CASE(floor, std::floor(a));
    TILEWISE_CASE(ceil, std::ceil(a));
    TILEWISE_CASE(round, std::nearbyint(a));
    TILEWISE_CASE(sign, a > 0 ? 1 : (a < 0 ? -1 : (a == 0 ? 0 : a)));
    TILEWISE_CASE(sqrt, std::sqrt(a));
    TILEWISE_CASE(rsqrt, 1 / std::sqrt(a));
    TILEWISE_CASE(exp, std::exp(a));
    TILEWISE_CASE(expm1, std::expm1(a));
    TILEWISE_CASE(log, std::log(a));
    TILEWISE_CASE(log1p, std::log1p(a));
    TILEWISE_CASE(tanh, std::tanh(a));
    TILEWISE_CASE(sigmoid, a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a)));
    TILEWISE_CASE(over_cosh, a / std::cosh(b));
    TILEWISE_CASE(tanh_derivative, 1 / std::cosh(a) / std::cosh(a));
    TILEWISE_CASE(sigmoid_derivative, 0.25 / std::cosh(a / 2) / std::cosh(a / 2));
    TILEWISE_CASE(erf, std::erf(a));
    TILEWISE_CASE(erfc, std::erfc(a));
    TILEWISE_CASE(sin, std::sin(a));
    TILEWISE_CASE(cos, std::cos(a));
    TILEWISE_CASE(atan, std::atan(a));
    TILEWISE_CASE(power, std::pow(a, b));
    default:
      __builtin_trap();
  }
#undef TILEWISE_CASE
}

}  // namespace tilewise::ir
