// Adagrad with the proximal map of the penalty l1 |w| + l2 w^2 / 2 (Duchi et al. 2011).
#pragma once

#include "tilewise/ops/optimizers/terms.h"

namespace tilewise {

struct ProximalAdagradParams {
  Step step;
  double lr = 1e-3;
  double l1 = 0;
  double l2 = 0;
};

namespace ops {

struct ApplyProximalAdagrad {
  static constexpr char docstring[] = R"(
      One step of TensorFlow's `ApplyProximalAdagrad`:

          sum'   = sum + grad**2
          rate   = lr / sqrt(sum')
          param' = softshrink(param - rate * grad, rate * l1) / (1 + rate * l2))";
  using Params = ProximalAdagradParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"sum", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {{"lr", &Params::lr, Domain::non_negative},
                                                     {"l1", &Params::l1, Domain::non_negative},
                                                     {"l2", &Params::l2, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};
  static constexpr bool kHasSparseForm = true;

  Params params;
  double threshold = params.lr * params.l1;
  double decay = params.lr * params.l2;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& accumulator, const V& grad, V& out) const {
    constexpr double kMinNormal = 0x1p-126;  // Prevents 0 / 0 where the accumulator is 0.
    accumulator = mul_add(grad, grad, accumulator);
    const V root = sqrt(accumulator + kMinNormal);
    const V scaled_grad = grad * params.lr;
    const V unshrunk = mul_add(w, root, -scaled_grad);  // (w - rate * grad) * root
    // The division gives the update, so that its rounding error is not relative to the weight.
    const V numerator =
        detail::add_optional_term(scaled_grad + copysign(threshold, unshrunk), w, decay);
    out = select(abs(unshrunk) < threshold, 0.0, w - numerator / (root + decay));
  }
};

}  // namespace ops
}  // namespace tilewise
