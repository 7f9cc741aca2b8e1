#include "engines/cuda/headers.h"

#include <sstream>

#include "kernels/simd/approximation.h"

namespace tilewise::cuda {
namespace {

using namespace simd;

/// Defines evaluate_`name`(x), by Horner's rule.
template <int Terms>
void write_polynomial(std::ostream& text, const char* name, const Polynomial<Terms>& polynomial) {
  text << "TILEWISE_DEVICE float evaluate_" << name << "(float x) { return ";
  for (int i = 1; i < Terms; ++i) text << "fmaf(";
  text << static_cast<float>(polynomial.coefficients[Terms - 1]) << 'f';
  for (int i = Terms - 2; i >= 0; --i) {
    text << ", x, " << static_cast<float>(polynomial.coefficients[i]) << "f)";
  }
  text << "; }\n";
}

constexpr float kMinMantissa = 0.7071f;
constexpr double kMaxReduced = 0.3467;  // Just over ln(2) / 2.
constexpr double kMaxReducedSquare = kMaxReduced * kMaxReduced;
constexpr double kMaxRatioSquare = 0.0295;  // Of (m - 1) / (m + 1), for a mantissa m.

template <int First, int Step>
constexpr double compute_exp_tail(double x) {
  return exp_series(x, First, Step);
}
constexpr double compute_exp2_tail(double x) { return kLn2 * kLn2 * exp_series(x * kLn2, 2); }
constexpr double compute_log_tail(double x) { return -log_series(-x, 2); }
template <int First>
constexpr double compute_log2_tail(double x) {
  return 2 * kLog2e * log_series(x, First, 2);
}

constexpr auto kExpm1OverX = fit<6>(compute_exp_tail<1, 1>, -kMaxReduced, kMaxReduced);
constexpr auto kExpTail = fit<6>(compute_exp_tail<2, 1>, -kMaxReduced, kMaxReduced);
constexpr auto kExp2Tail = fit<6>(compute_exp2_tail, -0.501, 0.501);
constexpr auto kCoshTail = fit<3>(compute_exp_tail<2, 2>, 0, kMaxReducedSquare);
constexpr auto kSinhTail = fit<3>(compute_exp_tail<3, 2>, 0, kMaxReducedSquare);
constexpr auto kLogTail = fit<9>(compute_log_tail, kMinMantissa - 1, 2 * kMinMantissa - 1);
constexpr auto kLog2FromCube = fit<4>(compute_log2_tail<3>, 0, kMaxRatioSquare);
constexpr auto kLog2FromFifthPower = fit<4>(compute_log2_tail<5>, 0, kMaxRatioSquare);

/// Fitting these under NVRTC would slow every compilation.
std::string generate_polynomials() {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::hexfloat << "#pragma once\nnamespace tilewise::cuda {\n"
       << "inline constexpr double kLn2 = " << kLn2 << ", kLog2e = " << kLog2e << ";\n"
       << "inline constexpr float kMinMantissa = " << kMinMantissa << "f;\n";
  write_polynomial(text, "expm1_over_x", kExpm1OverX);
  write_polynomial(text, "exp_tail", kExpTail);
  write_polynomial(text, "exp2_tail", kExp2Tail);
  write_polynomial(text, "cosh_tail", kCoshTail);
  write_polynomial(text, "sinh_tail", kSinhTail);
  write_polynomial(text, "log_tail", kLogTail);
  write_polynomial(text, "log2_from_cube", kLog2FromCube);
  write_polynomial(text, "log2_from_fifth_power", kLog2FromFifthPower);
  text << "}\n";
  return text.str();
}

}  // namespace

std::span<const Header> get_headers() {
  static const std::string& polynomials = *new std::string(generate_polynomials());
  static const Header headers[] = {
      {"kernels/cuda/polynomials.h", polynomials.c_str()},
#include "embedded_headers.inc"
  };
  return headers;
}

}  // namespace tilewise::cuda
