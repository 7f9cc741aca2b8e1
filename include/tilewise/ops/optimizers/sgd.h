// Stochastic gradient descent, with and without momentum.
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct SgdParams {
  Step step;
  double lr = 1e-3;
  double weight_decay = 0;
};

struct MomentumParams {
  Step step;
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

namespace ops {

struct ApplySgd {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.SGD` without momentum:

          param' = param - lr * (grad + weight_decay * param))";
  using Params = SgdParams;
  static constexpr Operand operands[] = {
      {"param", Role::variable}, {"grad", Role::input}, {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"weight_decay", &Params::weight_decay, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};
  static constexpr bool kHasSparseForm = true;

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, const V& grad, V& out) const {
    const V g = detail::add_optional_term(grad, w, params.weight_decay);
    out = mul_add(g, -params.lr, w);
  }
};

struct ApplyMomentum {
  static constexpr char docstring[] = R"(
      One step of `torch.optim.SGD` with momentum. With b = momentum_buffer, which starts at 0:

          g      = grad + weight_decay * param
          b'     = momentum * b + (1 - dampening) * g
          param' = param - lr * (g + momentum * b' if nesterov else b')

      Step 1 ignores `dampening`.)";
  using Params = MomentumParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"momentum_buffer", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"lr", &Params::lr, Domain::non_negative},
      {"momentum", &Params::momentum, Domain::non_negative},
      {"dampening", &Params::dampening, Domain::unit_interval},
      {"weight_decay", &Params::weight_decay, Domain::non_negative},
      {"nesterov", &Params::nesterov}};
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;
  detail::MovingAverage velocity{params.momentum,
                                 params.step.count == 1 ? 1 : 1 - params.dampening};
  double gradient_rate = params.nesterov ? params.lr : 0;
  double buffer_rate = params.nesterov ? params.lr * params.momentum : params.lr;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& buffer, const V& grad, V& out) const {
    const V g = detail::add_optional_term(grad, w, params.weight_decay);
    buffer = velocity.add_sample(buffer, g);
    out = w - detail::add_optional_term(buffer * buffer_rate, g, gradient_rate);
  }
};

}  // namespace ops
}  // namespace tilewise
