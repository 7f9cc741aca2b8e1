#include "call/call.h"
#include "tilewise/tilewise.h"

namespace tilewise {

const detail::Operator& detail::get_sparse_ftrl_operator() {
  static const Operator op = [] {
    Operator renamed = apply_ftrl.get_operator();
    renamed.name = "sparse_apply_ftrl";
    return renamed;
  }();
  return op;
}

TensorView sparse_apply_ftrl(const TensorView& var, const TensorView& accum,
                             const TensorView& linear, const TensorView& grad,
                             const TensorView& indices, const FtrlParams& params,
                             ExecutionOptions options) {
  detail::call_sparse(detail::get_sparse_ftrl_operator(),
                      {std::array{&var, &accum, &linear, &grad, &var}, &params, options, &indices});
  return var;
}

}  // namespace tilewise
