// Lion (Chen et al. 2023).
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct LionParams {
  Step step;
  double lr = 1e-4;
  double beta1 = 0.9;
  double beta2 = 0.99;
  double weight_decay = 0;
};

namespace ops {

struct ApplyLion {
  static constexpr char docstring[] = R"(
      One step of Lion. With m = exp_avg, which starts at 0:

          param' = param - lr * (sign(beta1 * m + (1 - beta1) * grad) + weight_decay * param)
          m'     = beta2 * m + (1 - beta2) * grad)";
  using Params = LionParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"exp_avg", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"beta1", &Params::beta1, Domain::fraction},
      {"beta2", &Params::beta2, Domain::fraction},
      {"weight_decay", &Params::weight_decay, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::MovingAverage interpolation{params.beta1};
  detail::MovingAverage first_moment{params.beta2};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& m, const V& grad, V& out) const {
    const V direction = sign(interpolation.add_sample(m, grad));
    m = first_moment.add_sample(m, grad);
    out = mul_add(detail::add_optional_term(direction, w, params.weight_decay), -params.lr, w);
  }
};

}  // namespace ops
}  // namespace tilewise
