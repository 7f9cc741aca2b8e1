// Adagrad with one accumulator for each row, as embedding tables use it.
#pragma once

#include "tilewise/formula.h"

namespace tilewise {

struct RowwiseAdagradParams {
  Step step;
  double lr = 1e-2;
  double eps = 1e-10;
};

namespace ops {

struct ApplyRowwiseAdagrad {
  static constexpr char docstring[] = R"(
      One step of row-wise Adagrad. `sum` has the rank of `param`, and the shape (rows, 1, ...):

          sum'   = sum + mean(grad**2, over every axis but the first)
          param' = param - lr * grad / (sqrt(sum') + eps))";
  using Params = RowwiseAdagradParams;
  static constexpr Operand operands[] = {{"param", Role::variable},
                                         {"sum", Role::state},
                                         {"grad", Role::input},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {{"lr", &Params::lr, Domain::non_negative},
                                                     {"eps", &Params::eps, Domain::non_negative}};
  static constexpr Params samples[] = {{.step = {1}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& w, V& accumulator, const V& grad, V& out) const {
    accumulator += mean(grad * grad, V::AxisList::all_but_first(), true);
    out = neg_mul_add(grad, params.lr / (sqrt(accumulator) + params.eps), w);
  }
};

}  // namespace ops
}  // namespace tilewise
