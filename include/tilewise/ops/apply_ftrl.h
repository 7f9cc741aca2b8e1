// One step of FTRL-Proximal (McMahan et al. 2013).
#pragma once

#include "tilewise/exponent.h"

namespace tilewise {

struct FtrlParams {
  float lr = 0;  // Required: 0 is rejected.
  float l1 = 0;
  float l2 = 0;
  float lr_power = -0.5f;
  float l2_shrinkage = 0;
  float beta = 0;
  float step_scale = 1;
};

namespace ops {

struct ApplyFtrl {
  static constexpr char docstring[] = R"(
      One step of FTRL-Proximal. With w = var, n = accum, z = linear, g = grad, q = -lr_power:

          n' = n + g**2
          z' = z + step_scale * (g + 2 * l2_shrinkage * w) - (n'**q - n**q) / lr * w
          w' = -softshrink(z', l1) / ((n'**q + beta) / lr + 2 * l2)

      The state has the dtype of `var`, or is float32. Changing `lr` between steps rescales every
      weight, so a schedule varies `step_scale`.)";
  using Params = FtrlParams;
  static constexpr Operand operands[] = {{"var", Role::variable},
                                         {"accum", Role::state},
                                         {"linear", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr bool kRequiresEqualOperands = true;
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::positive},
      {"l1", &Params::l1, Domain::non_negative},
      {"l2", &Params::l2, Domain::non_negative},
      {"lr_power", &Params::lr_power, Domain::finite},
      {"l2_shrinkage", &Params::l2_shrinkage, Domain::non_negative},
      {"beta", &Params::beta, Domain::non_negative},
      {"step_scale", &Params::step_scale, Domain::non_negative}};
  static constexpr Params samples[] = {{1, 0, 0, -0.5f}, {1, 0, 0, -0.3f}, {1, 0, 0, 0}};
  static constexpr bool kHasSparseForm = true;
  static constexpr bool kHasKeywordOnlyParameters = true;

  // What the accumulator makes of the learning rate. Subtracting the two powers would lose
  // thousands of ULP at ordinary values, so each schedule below has its own form of `correction`.
  template <class V>
  struct Rate {
    V denominator;  // n'^q / lr + damping
    V correction;   // (n^q - n'^q) / lr
  };

  /// q = 0, which is plain SGD.
  struct Constant {
    float denominator;

    template <class V>
    TILEWISE_FORMULA Rate<V> operator()(const V&, const V&, const V&) const {
      return {denominator, 0.0f};
    }
  };

  /// q = 0.5, with lr between 2^-24 and 2^24.
  struct SquareRoot {
    float lr;
    float damping;

    template <class V>
    TILEWISE_FORMULA Rate<V> operator()(const V& n, const V& g2, const V& new_n) const {
      constexpr float kTiny = 0x1p-126f;  // Prevents 0 / 0, and any other sum rounds it away.
      const V root = sqrt(new_n);
      return {mul_add(root, 1 / lr, damping), g2 / mul_add(root + rough_sqrt(n), -lr, -kTiny)};
    }
  };

  template <bool kIsNegative>
  struct AnyPower {
    float lr;
    float damping;
    Exponent q;

    template <class V>
    TILEWISE_FORMULA Rate<V> operator()(const V& n, const V& g2, const V&) const {
      // With pow, expm1 and log1p, the roundings in between could add up to 11 ULP.
      const V power = pow_of_sum(n, g2, q) / lr;
      const V ratio = g2 / (n + 0.0f);  // +inf also when n is -0.
      V correction = select(g2 == 0.0f, 0.0f, power * pow1pm1(ratio, -q.high));
      // 0^q is infinite here, and an empty accumulator has no earlier rate to correct for.
      if constexpr (kIsNegative) correction = select(n == 0.0f, 0.0f, correction);
      return {power + damping, correction};
    }
  };

  template <class Schedule>
  struct Step {
    Schedule schedule;
    Params params;

    template <class V>
    TILEWISE_FORMULA void operator()(const V& w, V& n, V& z, const V& g, V& new_w) const {
      const Rate<V> rate = accumulate(n, g);
      new_w = descend(rate, w, z, g);
    }

    template <class V>
    TILEWISE_FORMULA Rate<V> accumulate(V& n, const V& g) const {
      const V old_n = n;
      n = mul_add(g, g, n);
      return schedule(old_n, g * g, n);
    }

    template <class V>
    TILEWISE_FORMULA V descend(const Rate<V>& rate, const V& w, V& z, const V& g) const {
      z = mul_add(params.step_scale, mul_add(2 * params.l2_shrinkage, w, g), z);
      z = mul_add(rate.correction, w, z);
      // Neither limit is ever -0, so a zero is +0.
      const V shrunk = clamp(z, 0.0f - params.l1, 0.0f + params.l1) - z;
      return select(rate.denominator == 0.0f, 0.0f, shrunk / rate.denominator);
    }
  };

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    const float lr = params.lr;
    const float q = -params.lr_power;
    const float damping = params.beta / lr + 2 * params.l2;
    if (q == 0) return run(Step<Constant>{{1 / lr + damping}, params});
    if (q == 0.5f && lr > 0x1p-24f && lr < 0x1p24f) {
      return run(Step<SquareRoot>{{lr, damping}, params});
    }
    if (q < 0) return run(Step<AnyPower<true>>{{lr, damping, Exponent::of(q)}, params});
    run(Step<AnyPower<false>>{{lr, damping, Exponent::of(q)}, params});
  }
};

}  // namespace ops
}  // namespace tilewise
