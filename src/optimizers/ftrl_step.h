// One step of tilewise.torch.Ftrl.
#pragma once

#include "optimizers/ftrl_state.h"

namespace tilewise::ops {

struct FtrlStepParams : FtrlHyperparameters {
  double l2_shrinkage;
  double initial_accumulator_value;
  Step step{.count = 1, .stochastic_rounding = false};  // The residual keeps what rounding loses.
};

struct FtrlStep {
  using Params = FtrlStepParams;
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::any},
      {"l1", &Params::l1, Domain::any},
      {"l2", &Params::l2, Domain::any},
      {"lr_power", &Params::lr_power, Domain::any},
      {"beta", &Params::beta, Domain::any},
      {"l2_shrinkage", &Params::l2_shrinkage, Domain::any},
      {"initial_accumulator_value", &Params::initial_accumulator_value, Domain::any},
  };
  static constexpr Params samples[] = {{{1, 0, 0, -0.5, 0}, 0, 0},
                                       {{1, 0, 0, -0.3, 0}, 0, 0},
                                       {{1, 0, 0, 0, 0}, 0, 0},
                                       {{0, 0, 0, 0, 0}, 0, 0}};
  static constexpr Operand operands[] = {{"a parameter", Role::variable},
                                         {"accum", Role::state},
                                         {"residual", Role::state},
                                         {"a gradient", Role::input},
                                         {"the new parameter", Role::output}};
  static constexpr bool kHasFloat32State = true;
  static constexpr bool kHasSparseForm = true;

  /// The step at lr = 0.
  struct Accumulate {
    template <class V>
    TILEWISE_FORMULA void operator()(const V& stored, V& accum, V& /*residual*/, const V& g,
                                     V& out) const {
      accum = copysign(mul_add(g, g, abs(accum)), accum);
      out = stored;
    }
  };

  /// An open interval of accumulators.
  struct Range {
    float low;
    float high;
  };

  struct Descend {
    DType dtype;
    FtrlDenominator denominator;
    Range ordinary;
    float l1;
    float shrinkage;  // 2 l2_shrinkage
    float initial_accumulator_value;

    template <class V>
    TILEWISE_FORMULA void operator()(const V& stored, V& accum, V& residual, const V& g,
                                     V& out) const {
      using Element = FtrlElement<V>;
      // It implies each mask that it joins below, so a kernel can skip the special cases.
      const auto is_ordinary = expect_true(is_in_ordinary_range(accum, residual, g));

      const Element given{stored, accum, residual};
      const Element restarted{stored, initial_accumulator_value, 0.0f};
      const Element element =
          restarted.replace_where(is_ordinary | given.has_finite_state(), given);
      const V n = mul_add(g, g, abs(element.accum));
      const V d = denominator.compute(n);
      const V full_g = mul_add(shrinkage, element.get_weight(dtype), g);

      // A cold element has z = 0, like a zero weight. Its own weight enters only the new z.
      const auto is_warm = is_ordinary | (element.residual < kColdResidual);
      const Element start = Element{0.0f, n, 0.0f}.replace_where(is_warm, element);
      const V growth = d - denominator.compute(abs(element.accum));
      const V start_g = select(is_warm, full_g, full_g - stored * growth);

      const Element unmoved{stored, copysign(n, element.accum), element.residual};
      const Element moved = start.solve(n, d, start.get_offset(l1, dtype), start_g, l1, dtype);
      unmoved.replace_where(is_ordinary | is_invertible(d), moved).store(out, accum, residual);
      out = select(is_ordinary | (abs(g) < kInfinity), out, kNaN);
    }

    template <class V>
    TILEWISE_FORMULA auto is_in_ordinary_range(const V& accum, const V& residual,
                                               const V& g) const {
      const V n = mul_add(g, g, abs(accum));
      // The square also excludes a cold or non-finite residual.
      return (n > ordinary.low) & (mul_add(residual, residual, n) < ordinary.high);
    }
  };

  /// The accumulators n for which n^q and the denominator are far from both 0 and overflow.
  TILEWISE_FORMULA static Range find_ordinary_range(const FtrlHyperparameters& h, float damping) {
    constexpr double kMax = 0x1p100;
    if (h.lr < 1 / kMax || h.lr > kMax || damping > kMax) return {0, 0};
    const double inverse_q = 1 / fabs(h.lr_power);
    const double low = damping > 1 / kMax ? -1 : pow(fmax(h.lr, 1.0) / kMax, inverse_q);
    const double high = pow(fmin(h.lr, 1.0) * kMax, inverse_q);
    return {h.lr_power == 0 ? -1 : static_cast<float>(low), static_cast<float>(fmin(high, kMax))};
  }

  template <class Run>
  static void choose(const Params& params, DType dtype, Run run) {
    if (params.lr == 0) return run(Accumulate{});
    const FtrlDenominator denominator = FtrlDenominator::make(params);
    run(Descend{dtype, denominator, find_ordinary_range(params, denominator.damping),
                static_cast<float>(params.l1), static_cast<float>(2 * params.l2_shrinkage),
                static_cast<float>(params.initial_accumulator_value)});
  }
};

}  // namespace tilewise::ops
