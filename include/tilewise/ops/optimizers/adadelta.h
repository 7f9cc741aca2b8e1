// Adadelta (Zeiler 2012).
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct AdadeltaParams {
  Step step;
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
};

namespace ops {

struct ApplyAdadelta {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.Adadelta`. With v = square_avg and u = acc_delta, which start at 0:

          g      = grad + weight_decay * param
          v'     = rho * v + (1 - rho) * g**2
          delta  = sqrt((u + eps) / (v' + eps)) * g
          u'     = rho * u + (1 - rho) * delta**2
          param' = param - lr * delta)";
  using Params = AdadeltaParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"square_avg", Role::state},
                                         {"acc_delta", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"rho", &Params::rho, Domain::unit_interval},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::MovingAverage average{params.rho};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& v, V& u, const V& grad, V& out) const {
    const V g = detail::add_optional_term(grad, w, params.weight_decay);
    v = average.add_square(v, g);
    const V delta = sqrt((u + params.eps) / (v + params.eps)) * g;
    u = average.add_square(u, delta);
    out = mul_add(delta, -params.lr, w);
  }
};

}  // namespace ops
}  // namespace tilewise
