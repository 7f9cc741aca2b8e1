// Adam with Nesterov momentum (Dozat 2016).
#pragma once

#include "tilewise/ops/optimizers/adam.h"

namespace tilewise {

struct NadamParams {
  Step step;
  double mu_product = kNaN;  // Required: NaN is rejected.
  double lr = 2e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum_decay = 4e-3;
  bool decoupled_weight_decay = false;
};

namespace ops {

struct ApplyNadam {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.NAdam`. With g, the moments and the weight decay of `apply_adam`:

          mu(t)  = beta1 * (1 - 0.5 * 0.96**(t * momentum_decay))
          p      = mu_product * mu(step)
          d      = (1 - mu(step)) / (1 - p) * g + mu(step + 1) / (1 - p * mu(step + 1)) * m'
          param' = param - lr * d / (sqrt(v' / (1 - beta2**step)) + eps)

      `mu_product` is 1 at step 1, and the previous step's p after that.)";
  using Params = NadamParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"exp_avg", Role::state},
                                         {"exp_avg_sq", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"mu_product", &Params::mu_product, Domain::unit_interval},
      {"lr", &Params::lr, Domain::non_negative},
      {"beta1", &Params::beta1, Domain::fraction},
      {"beta2", &Params::beta2, Domain::fraction},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative},
      {"momentum_decay", &Params::momentum_decay, Domain::non_negative},
      {"decoupled_weight_decay", &Params::decoupled_weight_decay}};
  static constexpr Params samples[] = {{.step = {1}, .mu_product = 1}};

  static double compute_mu(const Params& params, double step_count) {
    return params.beta1 * (1 - 0.5 * pow(0.96, step_count * params.momentum_decay));
  }

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    const auto step_count = static_cast<double>(params.step.count);
    const double mu = compute_mu(params, step_count);
    const double next_mu = compute_mu(params, step_count + 1);
    const double product = params.mu_product * mu;
    detail::AdamFormula adam({params.step, params.lr, params.beta1, params.beta2, params.eps,
                              params.weight_decay, params.decoupled_weight_decay});
    adam.gradient_rate = params.lr * (1 - mu) / (1 - product);
    adam.moment_rate = params.lr * next_mu / (1 - product * next_mu);
    run(adam);
  }
};

}  // namespace ops
}  // namespace tilewise
