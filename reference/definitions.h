// Each operator's definition in float64, its error bounds, and the hyperparameters to test and
// time.
//
// `evaluate` takes a value for each operand that is read, and returns one per written operand.
#pragma once

#include <cfloat>
#include <initializer_list>

#include "reference/accuracy.h"
#include "reference/test_case.h"
#include "tilewise/tilewise.h"

namespace tilewise::reference {

template <class Op>
struct Definition;

inline std::vector<Hyperparameters> vary_parameter(const char* name,
                                                   std::initializer_list<float> values,
                                                   const Hyperparameters& fixed = {}) {
  std::vector<Hyperparameters> sets;
  for (const float value : values) {
    sets.push_back({{name, value}});
    sets.back().insert(sets.back().end(), fixed.begin(), fixed.end());
  }
  return sets;
}

template <>
struct Definition<ops::Softshrink> {
  static constexpr Range input_ranges[] = {{-2, 2}};
  static auto list_benchmark_hyperparameters() { return vary_parameter("lambd", {0.5f}); }
  static auto list_test_hyperparameters() {
    return vary_parameter("lambd", {0, 0.3f, 1e-40f, 70000});
  }

  static ExpectedValues evaluate(const SoftshrinkParams& p, const InputValues& inputs) {
    const double x = inputs[0];
    return {{{std::abs(x) <= p.lambd ? 0 : x - std::copysign(p.lambd, x), {0.5, 0.5}}}};
  }
};

template <>
struct Definition<ops::SoftshrinkGrad> : Definition<ops::Softshrink> {
  static constexpr Range input_ranges[] = {{-2, 2}, {-2, 2}};

  static ExpectedValues evaluate(const SoftshrinkParams& p, const InputValues& inputs) {
    return {{{std::abs(inputs[1]) <= p.lambd ? 0 : inputs[0], {0.5, 0.5}}}};
  }
};

template <>
struct Definition<ops::Pows> {
  static constexpr Range input_ranges[] = {{0.01f, 4}};
  static auto list_benchmark_hyperparameters() {
    return vary_parameter("exponent", {2, 0.5f, 1.7f, -0.75f});
  }
  static auto list_test_hyperparameters() {
    return vary_parameter(
        "exponent", {0,    1,    3,       -0.5f,   -1,      -2,        4,          5,      -3,
                     7.9f, -8,   1 / 3.f, 1e-10f,  8.5f,    20,        -101,       119.5f, 121,
                     1e4f, 1e7f, -1e9f,   0x1p24f, FLT_MAX, kInfinity, -kInfinity, kNaN});
  }

  static ExpectedValues evaluate(const PowsParams& p, const InputValues& inputs) {
    const bool rounds_twice = p.exponent == -2 || p.exponent == -0.5f || p.exponent == 3;
    const double below_one = std::nextafter(1.0, 0.0);
    return {{{std::pow(inputs[0], double{p.exponent}), {rounds_twice ? 1.5 : below_one, 0.6}}}};
  }
};

template <>
struct Definition<ops::PowsGrad> : Definition<ops::Pows> {
  static constexpr Range input_ranges[] = {{-2, 2}, {0.01f, 4}};
  static auto list_benchmark_hyperparameters() { return vary_parameter("exponent", {2, 1.7f}); }
  static auto list_test_hyperparameters() {
    auto sets = Definition<ops::Pows>::list_test_hyperparameters();
    sets.push_back({{"exponent", 0.5f}});
    sets.push_back({{"exponent", -0.1f}});
    return sets;
  }

  static ExpectedValues evaluate(const PowsParams& params, const InputValues& inputs) {
    const double p = params.exponent;
    const double x = inputs[1];
    if (p == 0) return {{{0, {3, 0.6}}}};
    // p - 1 may be inexact even in float64, so its integrality and parity are derived from p.
    double power = std::pow(std::abs(x), p - 1);
    if (std::signbit(x) && std::fmod(p, 2) == 0) power = -power;
    if (x < 0 && std::isfinite(x) && std::trunc(p) != p) power = NAN;
    const auto is_normal = [](double value) { return std::isnormal(static_cast<float>(value)); };
    const double scale = inputs[0] * p;
    Expected out{scale * power, {3, 0.6}};
    // The special values are checked too, although the error bound does not cover them.
    out.is_specified = (is_normal(power) || std::isnan(power) || x == 0 || std::isinf(x) ||
                        (std::isinf(p) && power > 0)) &&
                       (is_normal(scale) || !std::isfinite(scale) || scale == 0);
    return {out};
  }
};

template <>
struct Definition<ops::AsinhGrad> {
  static constexpr Range input_ranges[] = {{-5, 5}, {-2, 2}};
  static std::vector<Hyperparameters> list_benchmark_hyperparameters() { return {{}}; }
  static std::vector<Hyperparameters> list_test_hyperparameters() { return {}; }

  static ExpectedValues evaluate(const NoParams&, const InputValues& inputs) {
    const double y = std::isfinite(inputs[0]) ? std::fmin(std::abs(inputs[0]), 700) : inputs[0];
    return {{{inputs[1] / std::cosh(y), {3, 0.6}}}};
  }
};

template <>
struct Definition<ops::ApplyFtrl> {
  static constexpr Range input_ranges[] = {{-1, 1}, {0.1f, 10}, {-1, 1}, {-1, 1}};
  static auto list_benchmark_hyperparameters() {
    return vary_parameter("lr_power", {-0.5f, -0.3f}, {{"lr", 0.1f}, {"l1", 0.1f}, {"l2", 0.01f}});
  }
  static auto list_test_hyperparameters() {
    auto sets = vary_parameter("lr_power", {0, -0.01f, -0.5f, -1, -1.9f, -2}, {{"lr", 0.003f}});
    for (const float power : {-0.5f, -0.7f}) {
      sets.push_back({{"lr_power", power},
                      {"lr", 3},
                      {"l1", 0.01f},
                      {"l2", 0.2f},
                      {"l2_shrinkage", 0.3f},
                      {"beta", 1},
                      {"step_scale", 0.7f}});
    }
    return sets;
  }

  static ExpectedValues evaluate(const FtrlParams& p, const InputValues& inputs) {
    const double w = inputs[0], n = inputs[1], z = inputs[2], g = inputs[3], q = -p.lr_power;
    const double g2 = g * g;
    const double power = std::pow(n + g2, q);
    // Subtracts directly where cancellation is negligible, to check the kernel's expm1 form.
    const double power_difference = g2 >= n * 1e-3
                                        ? power - std::pow(n, q)
                                        : std::pow(n, q) * std::expm1(q * std::log1p(g2 / n));
    const double terms[] = {z, p.step_scale * g, 2.0 * p.step_scale * p.l2_shrinkage * w,
                            -power_difference / p.lr * w};
    double linear = 0;
    double magnitude_sum = 0;
    for (const double term : terms) {
      linear += term;
      magnitude_sum += std::abs(term);
    }
    const double denominator = (power + p.beta) / p.lr + 2.0 * p.l2;
    const bool is_zero = std::abs(linear) <= p.l1 || denominator == 0;
    const double var = is_zero ? 0 : (std::copysign(p.l1, linear) - linear) / denominator;
    const double var_scale = denominator == 0 ? 0 : (magnitude_sum + p.l1) / denominator;

    const auto is_in_range = [](double x) { return x == 0 || (x >= 0x1p-60 && x <= 0x1p60); };
    const bool is_specified =
        std::isnan(g) || (is_in_range(n) && is_in_range(g2) && magnitude_sum < FLT_MAX &&
                          denominator < FLT_MAX && var_scale < FLT_MAX);
    // A small denominator may amplify the underflow error of linear.
    const bool underflows = magnitude_sum + p.l1 != 0 && magnitude_sum + p.l1 < FLT_MIN;
    return {{{n + g2, {1, 1}, n + g2, is_specified},
             {linear, {8, 1}, magnitude_sum, is_specified, false},
             {var, {16, 1}, var_scale, is_specified && !underflows}}};
  }
};

}  // namespace tilewise::reference
