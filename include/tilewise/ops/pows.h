// pows and its gradient.
#pragma once

#include "tilewise/exponent.h"

namespace tilewise {

struct PowsParams {
  float exponent;
};

namespace ops {

/// x^0.5, which is +0 at -0 and +inf at -inf, unlike the square root.
template <class V>
TILEWISE_FORMULA V half_power(const V& x) {
  return abs(select(x == -kInfinity, x, sqrt(x)));
}

struct PowsGrad;

struct Pows {
  static constexpr char docstring[] = "x to a scalar power, with every special value of C99 `pow`.";
  using Params = PowsParams;
  static constexpr Operand operands[] = {{"x", Role::input}, {"out", Role::output}};
  static constexpr bool kRequiresEqualOperands = true;
  static constexpr Parameter<Params> parameters[] = {{"exponent", &Params::exponent, Domain::any}};
  static constexpr Params samples[] = {{1.7f}, {2}, {0.5f}, {3}, {1}, {0}, {-0.5f}, {-1}, {-2}};
  using Gradient = PowsGrad;
  static constexpr bool kHasTorchFunction = true;
  static constexpr bool kIsFloat32UnderCudaAutocast = true;

  /// The exponent Halves / 2.
  template <int Halves>
  struct Shortcut {
    template <class V>
    TILEWISE_FORMULA void operator()(const V& x, V& out) const {
      if constexpr (Halves == -4) out = inverse_square(x);
      if constexpr (Halves == -2) out = 1.0f / x;
      if constexpr (Halves == -1) out = 1.0f / half_power(x);
      if constexpr (Halves == 0) out = 1.0f;
      if constexpr (Halves == 1) out = half_power(x);
      if constexpr (Halves == 2) out = x;
      if constexpr (Halves == 4) out = x * x;
      if constexpr (Halves == 6) out = x * x * x;
    }
  };

  struct General {
    Exponent exponent;

    template <class V>
    TILEWISE_FORMULA void operator()(const V& x, V& out) const {
      out = pow(x, exponent);
    }
  };

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    const float p = params.exponent;
    if (p == 2) return run(Shortcut<4>{});
    if (p == 0.5f) return run(Shortcut<1>{});
    if (p == 3) return run(Shortcut<6>{});
    if (p == 1) return run(Shortcut<2>{});
    if (p == 0) return run(Shortcut<0>{});
    if (p == -0.5f) return run(Shortcut<-1>{});
    if (p == -1) return run(Shortcut<-2>{});
    if (p == -2) return run(Shortcut<-4>{});
    run(General{Exponent::of(p)});
  }
};

struct PowsGrad {
  static constexpr char docstring[] =
      "The gradient of `pows`: grad * p * x ** (p - 1), and +0 everywhere when p is 0.";
  using Params = PowsParams;
  static constexpr Operand operands[] = {
      {"grad", Role::input}, {"x", Role::input}, {"out", Role::output}};
  static constexpr bool kRequiresEqualOperands = true;
  static constexpr auto& parameters = Pows::parameters;
  static constexpr auto& samples = Pows::samples;

  /// The exponent Halves / 2.
  template <int Halves>
  struct Shortcut {
    template <class V>
    TILEWISE_FORMULA void operator()(const V& grad, const V& x, V& out) const {
      if constexpr (Halves == 0) out = 0.0f;
      if constexpr (Halves == 1) {
        // This is half_power, but without abs, whose derivative at 0 would hide the infinite one.
        out = grad * 0.5f / select(x == -kInfinity, kInfinity, sqrt(x + 0.0f));
      }
      if constexpr (Halves == 2) out = grad;
      if constexpr (Halves == 4) out = grad * 2.0f * x;
      if constexpr (Halves == 6) out = grad * 3.0f * x * x;
    }
  };

  struct General {
    float p;
    Exponent p_minus_one;

    template <class V>
    TILEWISE_FORMULA void operator()(const V& grad, const V& x, V& out) const {
      out = scaled_pow(grad * p, x, p_minus_one);
    }
  };

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    const float p = params.exponent;
    if (p == 2) return run(Shortcut<4>{});
    if (p == 0.5f) return run(Shortcut<1>{});
    if (p == 3) return run(Shortcut<6>{});
    if (p == 1) return run(Shortcut<2>{});
    if (p == 0) return run(Shortcut<0>{});
    run(General{p, Exponent::one_below(p)});
  }
};

}  // namespace ops
}  // namespace tilewise
