// Adamax (Kingma and Ba 2015).
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct AdamaxParams {
  Step step;
  double lr = 2e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

namespace ops {

struct ApplyAdamax {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.Adamax`. With m = exp_avg and u = exp_inf, which start at 0:

          g      = grad + weight_decay * param
          m'     = beta1 * m + (1 - beta1) * g
          u'     = max(beta2 * u, abs(g) + eps)
          param' = param - lr / (1 - beta1**step) * m' / u')";
  using Params = AdamaxParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"exp_avg", Role::state},
                                         {"exp_inf", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"beta1", &Params::beta1, Domain::fraction},
      {"beta2", &Params::beta2, Domain::fraction},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::MovingAverage first_moment{params.beta1};
  detail::MovingAverage infinity_norm{params.beta2};
  double rate = params.lr / detail::compute_bias_correction(params.beta1, params.step);

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& m, V& u, const V& grad, V& out) const {
    const V g = detail::add_optional_term(grad, w, params.weight_decay);
    m = first_moment.add_sample(m, g);
    u = max(infinity_norm.apply_decay(u), abs(g) + params.eps);
    out = mul_add(m / u, -rate, w);
  }
};

}  // namespace ops
}  // namespace tilewise
