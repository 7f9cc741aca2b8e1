// What softmax, log_softmax and cross_entropy share.
#pragma once

#include <string>

#include "tilewise/tensor_operator.h"

namespace tilewise::nn {

struct SoftmaxParams {
  std::int64_t dim = -1;
};

namespace ops {

/// The base of softmax and log_softmax.
struct SoftmaxOperator : TensorOperator {
  static constexpr char signature[] = "input, dim, _stacklevel, dtype";
  static constexpr bool kHasTorchFunction = true;
  static constexpr bool kIsFloat32UnderCudaAutocast = true;
  using Params = SoftmaxParams;
  static constexpr Operand operands[] = {{"input", Role::input}, {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {{"dim", &Params::dim}};
  static constexpr SampleCall<Params> sample_calls[] = {{{}, {with_gradient(2)}}};
};

/// Returns `dim` if it is an axis of `input`. As in PyTorch, rank 0 has the axes 0 and -1.
inline int require_axis(const OperandInfo& input, std::int64_t dim) {
  const int rank = std::max(input.shape.rank(), 1);
  if (dim < -rank || dim >= rank) {
    input.reject_shape(("have the axis dim=" + std::to_string(dim)).c_str());
  }
  return static_cast<int>(dim);
}

/// The maximum of the operand along `dim`, whose subtraction keeps exponentials from overflowing.
/// A softmax does not depend on it, so it has no derivative.
template <class V>
TILEWISE_FORMULA V compute_shift(const V& input, int dim) {
  const TensorShape& shape = describe(input).shape;
  const bool is_empty = shape.rank() > 0 && shape[dim] == 0;
  return is_empty ? V(0) : detach(amax(input, dim, true));
}

}  // namespace ops
}  // namespace tilewise::nn
