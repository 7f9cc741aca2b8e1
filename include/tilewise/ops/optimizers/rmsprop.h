// RMSprop (Tieleman and Hinton 2012), with momentum, and centered (Graves 2013).
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct RmspropParams {
  Step step;
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
};

struct RmspropMomentumParams {
  Step step;
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
};

namespace detail {

/// RMSprop's formula. Adagrad changes only these scalars, and so shares its kernels.
struct RmspropFormula {
  MovingAverage average;
  double lr;
  double eps;
  double weight_decay;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& v, const V& grad, V& out) const {
    out = mul_add(normalize_gradient(w, v, grad), -lr, w);
  }

  /// Updates the second moment v, and divides the gradient by its root.
  template <class V>
  TILEWISE_FORMULA V normalize_gradient(const V& w, V& v, const V& grad) const {
    const V g = add_optional_term(grad, w, weight_decay);
    v = average.add_square(v, g);
    return g / (sqrt(v) + eps);
  }

  /// Also updates the first moment m, and divides by the standard deviation instead.
  template <class V>
  TILEWISE_FORMULA V normalize_gradient(const V& w, V& v, V& m, const V& grad) const {
    const V g = add_optional_term(grad, w, weight_decay);
    v = average.add_square(v, g);
    m = average.add_sample(m, g);
    // Rounding can make the variance negative. Clamping it to 0 would give a step of g / eps.
    return g / (sqrt(abs(neg_mul_add(m, m, v))) + eps);
  }
};

template <class Params>
RmspropFormula make_rmsprop_formula(const Params& params) {
  return {MovingAverage(params.alpha), params.lr, params.eps, params.weight_decay};
}

}  // namespace detail

namespace ops {

struct ApplyRmsprop {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.RMSprop`. With v = square_avg, which starts at 0:

          g      = grad + weight_decay * param
          v'     = alpha * v + (1 - alpha) * g**2
          param' = param - lr * g / (sqrt(v') + eps))";
  using Params = RmspropParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"square_avg", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"alpha", &Params::alpha, Domain::unit_interval},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  template <class Run>
  TILEWISE_FORMULA static void choose(const Params& params, Run run) {
    run(detail::make_rmsprop_formula(params));
  }
};

struct ApplyRmspropMomentum {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.RMSprop` with momentum. With g and v' of `apply_rmsprop`:

          momentum_buffer' = momentum * momentum_buffer + g / (sqrt(v') + eps)
          param'           = param - lr * momentum_buffer')";
  using Params = RmspropMomentumParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"square_avg", Role::state},
                                         {"momentum_buffer", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"alpha", &Params::alpha, Domain::unit_interval},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative},
      {"momentum", &Params::momentum, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::RmspropFormula rmsprop = detail::make_rmsprop_formula(params);
  detail::MovingAverage velocity{params.momentum, 1};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& v, V& buffer, const V& grad, V& out) const {
    buffer = velocity.add_sample(buffer, rmsprop.normalize_gradient(w, v, grad));
    out = mul_add(buffer, -params.lr, w);
  }
};

struct ApplyCenteredRmsprop {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.RMSprop` with `centered=True`. With g and v' of `apply_rmsprop`:

          grad_avg' = alpha * grad_avg + (1 - alpha) * g
          param'    = param - lr * g / (sqrt(abs(v' - grad_avg'**2)) + eps))";
  using Params = RmspropParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"square_avg", Role::state},
                                         {"grad_avg", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr auto& parameters = ApplyRmsprop::parameters;
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::RmspropFormula rmsprop = detail::make_rmsprop_formula(params);

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& v, V& m, const V& grad, V& out) const {
    out = mul_add(rmsprop.normalize_gradient(w, v, m, grad), -params.lr, w);
  }
};

struct ApplyCenteredRmspropMomentum {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.RMSprop` with momentum and `centered=True`.

      It is `apply_rmsprop_momentum` with the denominator of `apply_centered_rmsprop`.)";
  using Params = RmspropMomentumParams;
  static constexpr Operand operands[] = {
      {"param", Role::variable}, {"square_avg", Role::state}, {"momentum_buffer", Role::state},
      {"grad_avg", Role::state}, {"grad", Role::input},       {"out", Role::output}};
  static constexpr auto& parameters = ApplyRmspropMomentum::parameters;
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::RmspropFormula rmsprop = detail::make_rmsprop_formula(params);
  detail::MovingAverage velocity{params.momentum, 1};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& v, V& buffer, V& m, const V& grad, V& out) const {
    buffer = velocity.add_sample(buffer, rmsprop.normalize_gradient(w, v, m, grad));
    out = mul_add(buffer, -params.lr, w);
  }
};

}  // namespace ops
}  // namespace tilewise
