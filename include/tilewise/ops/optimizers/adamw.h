// AdamW (Loshchilov and Hutter 2019).
#pragma once

#include "tilewise/ops/optimizers/adam.h"

namespace tilewise {

struct AdamwParams {
  Step step;
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

namespace ops {

struct ApplyAdamw {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.AdamW`.

      It is `apply_adam`, except that the decay does not enter the moments: the step also subtracts
      lr * weight_decay * param.)";
  using Params = AdamwParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"exp_avg", Role::state},
                                         {"exp_avg_sq", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"beta1", &Params::beta1, Domain::fraction},
      {"beta2", &Params::beta2, Domain::fraction},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    run(detail::AdamFormula({params.step, params.lr, params.beta1, params.beta2, params.eps,
                             params.weight_decay, /*decoupled_weight_decay=*/true}));
  }
};

}  // namespace ops
}  // namespace tilewise
