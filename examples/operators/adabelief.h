// One step of AdaBelief (Zhuang et al. 2020), which is Adam with the variance of the gradient in
// place of its mean square.
#pragma once
#include "tilewise/formula.h"

namespace tilewise::ops {
struct Adabelief {
  struct Params {
    Step step;  // Makes the library round 16-bit results stochastically.
    double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-16;
  } p;
  static constexpr Parameter<Params> parameters[] = {{"lr", &Params::lr, Domain::non_negative},
                                                     {"beta1", &Params::beta1, Domain::fraction},
                                                     {"beta2", &Params::beta2, Domain::fraction},
                                                     {"eps", &Params::eps, Domain::non_negative}};
  static constexpr Operand operands[] = {{"w", Role::variable},
                                         {"m", Role::state},
                                         {"s", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  double rate = p.lr / (1 - pow(p.beta1, p.step.count));  // These two are outside the loop.
  double root_scale = 1 / sqrt(1 - pow(p.beta2, p.step.count));

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& m, V& s, const V& g, V& out) const {
    m += (g - m) * (1 - p.beta1);
    s += ((g - m) * (g - m) - s) * (1 - p.beta2) + p.eps;
    out = w - m * rate / mul_add(sqrt(s), root_scale, p.eps);
  }
};
}  // namespace tilewise::ops
