// Converts the state of tilewise.torch.Ftrl from format 1, which held the textbook z as `linear`.
#pragma once

#include "optimizers/ftrl_state.h"

namespace tilewise::ops {

struct FtrlConvert {
  struct Params : FtrlHyperparameters {
    bool is_stale;  // Whether the weights that z implies replace the stored ones.
  };
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::any},     {"l1", &Params::l1, Domain::any},
      {"l2", &Params::l2, Domain::any},     {"lr_power", &Params::lr_power, Domain::any},
      {"beta", &Params::beta, Domain::any}, {"is_stale", &Params::is_stale, Domain::any},
  };
  static constexpr Operand operands[] = {{"a parameter", Role::variable},
                                         {"accum", Role::state},
                                         {"linear", Role::state},
                                         {"the new parameter", Role::output}};
  static constexpr bool kHasFloat32State = true;

  struct Formula {
    DType dtype;
    FtrlDenominator denominator;
    float l1;
    bool is_stale;

    template <class V>
    TILEWISE_FORMULA void operator()(const V& stored, V& accum, V& linear, V& out) const {
      using Element = FtrlElement<V>;
      const V n = abs(accum);
      const V z = linear;
      const V d = denominator.compute(n);
      const V implied = select(d == 0.0f, 0.0f, (clamp(z, -l1, l1) - z) / d);
      const V weight = is_stale ? round_to(implied, dtype) : stored;
      Element converted = Element{weight, n, implied - weight};
      converted = converted.replace_where(abs(z) <= l1, {weight, -n, z});
      if (is_stale) converted = converted.replace_where(z == 0.0f, {stored, n, kColdResidual});
      converted.store(out, accum, linear);
    }
  };

  template <class Run>
  static void choose(const Params& params, DType dtype, Run run) {
    run(Formula{dtype, FtrlDenominator::make(params), static_cast<float>(params.l1),
                params.is_stale});
  }
};

}  // namespace tilewise::ops
