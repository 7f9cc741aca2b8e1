// What layer_norm and rms_norm share.
#pragma once

#include "tilewise/ops/requirements.h"
#include "tilewise/tensor_operator.h"

namespace tilewise::nn::ops {

struct Norm : TensorOperator {
  static constexpr bool kHasTorchFunction = true;
  static constexpr bool kIsFloat32UnderCudaAutocast = true;
};

/// The last axes of the operand, which must have the extents of `normalized_shape`.
template <class V>
TILEWISE_FORMULA auto require_normalized_axes(const V& input, const TensorShape& normalized_shape) {
  const OperandInfo& operand = describe(input);
  typename V::AxisList axes;
  for (int dim = -1; dim >= -normalized_shape.rank(); --dim) {
    if (dim < -operand.shape.rank() || !may_be_equal(operand.shape[dim], normalized_shape[dim])) {
      operand.reject_shape("end with normalized_shape", &normalized_shape);
    }
    axes.from_last |= typename V::AxisList(dim).from_last;
  }
  return axes;
}

/// mean(x * x). Its gradient applies the factor 2 once for each row, not for each element.
template <class V>
TILEWISE_FORMULA V compute_mean_square(const V& x, typename V::AxisList axes) {
  const V surrogate = mean(with_derivative(V(0), x, x), axes, true);
  return with_derivative(detach(mean(x * x, axes, true)), surrogate, V(2));
}

}  // namespace tilewise::nn::ops
