// Adagrad (Duchi et al. 2011).
#pragma once

#include "tilewise/ops/optimizers/rmsprop.h"

namespace tilewise {

struct AdagradParams {
  Step step;
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double eps = 1e-10;
};

namespace ops {

struct ApplyAdagrad {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.Adagrad`:

          g      = grad + weight_decay * param
          sum'   = sum + g**2
          param' = param - lr / (1 + (step - 1) * lr_decay) * g / (sqrt(sum') + eps))";
  using Params = AdagradParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"sum", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"lr_decay", &Params::lr_decay, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative},
      {"eps", &Params::eps, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};
  static constexpr bool kHasSparseForm = true;

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    const double lr =
        params.lr / (1 + static_cast<double>(params.step.count - 1) * params.lr_decay);
    const detail::MovingAverage running_sum(/*beta=*/1, /*sample_weight=*/1);
    run(detail::RmspropFormula{running_sum, lr, params.eps, params.weight_decay});
  }
};

}  // namespace ops
}  // namespace tilewise
