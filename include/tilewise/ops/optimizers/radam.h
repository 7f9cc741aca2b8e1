// Rectified Adam (Liu et al. 2020).
#pragma once

#include "tilewise/ops/optimizers/adam.h"

namespace tilewise {

using RadamParams = AdamParams;

namespace ops {

struct ApplyRadam {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.RAdam`. With the moments and the weight decay of `apply_adam`:

          limit  = 2 / (1 - beta2) - 1
          rho    = limit - 2 * step * beta2**step / (1 - beta2**step)
          r      = sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
          scale  = r * sqrt(1 - beta2**step) / (sqrt(v') + eps) if rho > 5 else 1
          param' = param - lr * scale * m' / (1 - beta1**step))";
  using Params = RadamParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"exp_avg", Role::state},
                                         {"exp_avg_sq", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr auto& parameters = ApplyAdam::parameters;
  static constexpr Params samples[] = {{.step = {1}}};

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    const auto step_count = static_cast<double>(params.step.count);
    const double beta2_power = pow(params.beta2, step_count);
    const double limit = 2 / (1 - params.beta2) - 1;
    const double rho = limit - 2 * step_count * beta2_power / (1 - beta2_power);
    detail::AdamFormula adam(params);
    if (rho > 5) {
      adam.moment_rate *= sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho));
      adam.eps *= adam.root_scale;
    } else {
      // The denominator rounds to 1. A scale of 0 would make it NaN where exp_avg_sq is infinite.
      adam.root_scale = 0x1p-126;
      adam.eps = 1;
    }
    run(adam);
  }
};

}  // namespace ops
}  // namespace tilewise
