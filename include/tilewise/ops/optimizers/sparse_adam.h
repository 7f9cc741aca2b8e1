// Adam with eps added before the bias correction, as at the end of section 2 of Kingma and Ba 2015.
#pragma once

#include "tilewise/ops/optimizers/adam.h"

namespace tilewise {

struct SparseAdamParams {
  Step step;
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
};

namespace ops {

struct ApplySparseAdam {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.SparseAdam`, on dense arrays. With the moments of `apply_adam`:

          param' = param - lr * sqrt(1 - beta2**step) / (1 - beta1**step) * m' / (sqrt(v') + eps))";
  using Params = SparseAdamParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"exp_avg", Role::state},
                                         {"exp_avg_sq", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {{"lr", &Params::lr, Domain::non_negative},
                                                     {"beta1", &Params::beta1, Domain::fraction},
                                                     {"beta2", &Params::beta2, Domain::fraction},
                                                     {"eps", &Params::eps, Domain::positive}};
  static constexpr Params samples[] = {{.step = {1}}};
  static constexpr bool kHasSparseForm = true;

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    detail::AdamFormula adam({params.step, params.lr, params.beta1, params.beta2, params.eps});
    adam.eps *= adam.root_scale;
    run(adam);
  }
};

}  // namespace ops
}  // namespace tilewise
