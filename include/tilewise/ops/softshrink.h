// softshrink and its gradient.
#pragma once

#include "tilewise/formula.h"

namespace tilewise {

struct SoftshrinkParams {
  float lambd = 0.5f;
};

namespace ops {

/// For a finite lambd >= 0.
template <class V>
TILEWISE_FORMULA V softshrink(const V& x, float lambd) {
  // Limits of -0 make the result +0 even when lambd is 0 and x is -0.
  return x - clamp(x, lambd > 0 ? -lambd : -0.0f, lambd > 0 ? lambd : -0.0f);
}

struct SoftshrinkGrad;

struct Softshrink {
  static constexpr char docstring[] = R"(
      x - lambd above lambd, x + lambd below -lambd, and +0 between.

      `lambd` is finite and at least 0.)";
  using Params = SoftshrinkParams;
  static constexpr Operand operands[] = {{"x", Role::input}, {"out", Role::output}};
  static constexpr bool kRequiresEqualOperands = true;
  static constexpr Parameter<Params> parameters[] = {
      {"lambd", &Params::lambd, Domain::non_negative}};
  using Gradient = SoftshrinkGrad;
  static constexpr bool kHasTorchFunction = true;
  static constexpr bool kHasTorchModule = true;

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, V& out) const {
    out = softshrink(x, params.lambd);
  }
};

struct SoftshrinkGrad {
  static constexpr char docstring[] =
      "The gradient of `softshrink`: +0 where abs(x) <= lambd, and `grad` elsewhere.";
  using Params = SoftshrinkParams;
  static constexpr Operand operands[] = {
      {"grad", Role::input}, {"x", Role::input}, {"out", Role::output}};
  static constexpr bool kRequiresEqualOperands = true;
  static constexpr auto& parameters = Softshrink::parameters;

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& grad, const V& x, V& out) const {
    out = select(abs(x) <= params.lambd, 0.0f, grad);
  }
};

}  // namespace ops
}  // namespace tilewise
