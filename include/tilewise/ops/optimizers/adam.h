// Adam (Kingma and Ba 2015) and AMSGrad (Reddi et al. 2018).
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct AdamParams {
  Step step;
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;
};

namespace detail {

/// Adam's formula. Its variants change only these scalars, and so share its kernels:
///
///     w' = (1 - lr * weight_decay) * w - (moment_rate * m' + gradient_rate * g) / denominator
///     denominator = root_scale * sqrt(v') + eps
struct AdamFormula {
  MovingAverage first_moment;
  MovingAverage second_moment;
  MovingAverage decayed_weight;  // float32 would round away most of lr * weight_decay.
  double coupled_decay;
  double moment_rate;
  double gradient_rate = 0;
  double root_scale;
  double eps;

  explicit AdamFormula(const AdamParams& params)
      : first_moment(params.beta1),
        second_moment(params.beta2),
        decayed_weight(params.decoupled_weight_decay ? 1 - params.lr * params.weight_decay : 1),
        coupled_decay(params.decoupled_weight_decay ? 0 : params.weight_decay),
        moment_rate(params.lr / compute_bias_correction(params.beta1, params.step)),
        root_scale(1 / sqrt(compute_bias_correction(params.beta2, params.step))),
        eps(params.eps) {}

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& m, V& v, const V& grad, V& out) const {
    // In bfloat16 the arithmetic is the bottleneck, so the common case has a kernel of its own.
    const bool has_extra_terms = coupled_decay != 0 || gradient_rate != 0;
    const V g = has_extra_terms ? add_optional_term(grad, w, coupled_decay) : grad;
    update_moments(m, v, g);
    const V numerator = m * -moment_rate;
    out = compute_weight(w, has_extra_terms ? mul_add(g, -gradient_rate, numerator) : numerator, v);
  }

  template <class V>
  TILEWISE_FORMULA void update_moments(V& m, V& v, const V& g) const {
    m = first_moment.add_sample(m, g);
    v = second_moment.add_square(v, g);
  }

  template <class V>
  TILEWISE_FORMULA V compute_weight(const V& w, const V& numerator, const V& v) const {
    return decayed_weight.add_term(w, numerator / mul_add(sqrt(v), root_scale, eps));
  }
};

}  // namespace detail

namespace ops {

struct ApplyAdam {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.Adam`. With m = exp_avg and v = exp_avg_sq, which start at 0:

          g      = grad + weight_decay * param
          m'     = beta1 * m + (1 - beta1) * g
          v'     = beta2 * v + (1 - beta2) * g**2
          param' = param - lr * m' / (1 - beta1**step) / (sqrt(v' / (1 - beta2**step)) + eps)

      With `decoupled_weight_decay`, it is `apply_adamw`.)";
  using Params = AdamParams;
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
      {"weight_decay", &Params::weight_decay, Domain::non_negative},
      {"decoupled_weight_decay", &Params::decoupled_weight_decay}};
  static constexpr Params samples[] = {{.step = {1}}};

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    run(detail::AdamFormula(params));
  }
};

struct ApplyAmsgrad {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.Adam` with `amsgrad=True`.

      It is `apply_adam` with max_exp_avg_sq' = max(max_exp_avg_sq, exp_avg_sq') in the denominator.)";
  using Params = AdamParams;
  static constexpr Operand operands[] = {
      {"param", Role::variable},       {"exp_avg", Role::state}, {"exp_avg_sq", Role::state},
      {"max_exp_avg_sq", Role::state}, {"grad", Role::input},    {"out", Role::output}};
  static constexpr auto& parameters = ApplyAdam::parameters;
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::AdamFormula adam{params};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& m, V& v, V& max_v, const V& grad, V& out) const {
    adam.update_moments(m, v, detail::add_optional_term(grad, w, adam.coupled_decay));
    max_v = max(max_v, v);
    out = adam.compute_weight(w, m * -adam.moment_rate, max_v);
  }
};

}  // namespace ops
}  // namespace tilewise
