// Moves each weight of tilewise.torch.Ftrl to what its textbook z implies under a new l1, l2,
// lr_power or beta.
#pragma once

#include "optimizers/ftrl_state.h"

namespace tilewise::ops {

struct FtrlReweight {
  struct Params : FtrlHyperparameters {  // The previous ones.
    double new_lr;
    double new_l1;
    double new_l2;
    double new_lr_power;
    double new_beta;
  };
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::any},
      {"l1", &Params::l1, Domain::any},
      {"l2", &Params::l2, Domain::any},
      {"lr_power", &Params::lr_power, Domain::any},
      {"beta", &Params::beta, Domain::any},
      {"new_lr", &Params::new_lr, Domain::any},
      {"new_l1", &Params::new_l1, Domain::any},
      {"new_l2", &Params::new_l2, Domain::any},
      {"new_lr_power", &Params::new_lr_power, Domain::any},
      {"new_beta", &Params::new_beta, Domain::any},
  };
  static constexpr Operand operands[] = {{"a parameter", Role::variable},
                                         {"accum", Role::state},
                                         {"residual", Role::state},
                                         {"the new parameter", Role::output}};
  static constexpr bool kHasFloat32State = true;

  struct Formula {
    DType dtype;
    FtrlDenominator previous_denominator;
    FtrlDenominator denominator;
    float previous_l1;
    float l1;

    template <class V>
    TILEWISE_FORMULA void operator()(const V& stored, V& accum, V& residual, V& out) const {
      const FtrlElement<V> element{stored, accum, residual};
      const V n = abs(accum);
      const V previous_d = previous_denominator.compute(n);
      const V d = denominator.compute(n);
      // With this as the gradient, r + g - w d is the previous z.
      const V g = element.get_weight(dtype) * (d - previous_d);
      // Where either denominator is 0, z says nothing about the weight.
      const auto is_reweighted = element.has_finite_state() & (residual < kColdResidual) &
                                 is_invertible(previous_d) & is_invertible(d);
      element
          .replace_where(is_reweighted,
                         element.solve(n, d, element.get_offset(previous_l1, dtype), g, l1, dtype))
          .store(out, accum, residual);
    }
  };

  template <class Run>
  static void choose(const Params& p, DType dtype, Run run) {
    const FtrlHyperparameters current{p.new_lr, p.new_l1, p.new_l2, p.new_lr_power, p.new_beta};
    run(Formula{dtype, FtrlDenominator::make(p), FtrlDenominator::make(current),
                static_cast<float>(p.l1), static_cast<float>(current.l1)});
  }
};

}  // namespace tilewise::ops
