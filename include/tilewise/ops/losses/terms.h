// What the elementwise losses share: their PyTorch options, their weights and their reduction.
#pragma once

#include <string_view>

#include "tilewise/ops/requirements.h"
#include "tilewise/tensor_operator.h"

namespace tilewise::nn {

/// Of a loss that has no other parameter.
struct LossParams {
  std::string_view reduction = "mean";
};

namespace ops {

struct Loss : TensorOperator {
  static constexpr bool kHasTorchFunction = true;
  static constexpr bool kIsFloat32UnderCpuAutocast = true;
  static constexpr bool kIsFloat32UnderCudaAutocast = true;
};

struct UnweightedLoss : Loss {
  static constexpr Operand operands[] = {
      {"input", Role::input}, {"target", Role::input}, {"out", Role::output}};
};

struct WeightedLoss : Loss {
  static constexpr Operand operands[] = {{"input", Role::input},
                                         {"target", Role::input},
                                         {"weight", Role::optional},
                                         {"out", Role::output}};
};

template <class Params>
inline constexpr Parameter<Params> kReductionParameter{
    "reduction", &Params::reduction, Domain::any, {"none", "mean", "sum"}};

inline constexpr double kHalfLogTwoPi = 0.91893853320467274178;

constexpr bool is_floating_operand(const OperandInfo& operand) {
  return operand.dtype == DType::float32 || operand.dtype == DType::float64 ||
         operand.dtype == DType::float16 || operand.dtype == DType::bfloat16;
}

template <class V>
TILEWISE_FORMULA V subtract_target(const V& input, const V& target) {
  require_broadcastable_with(describe(target), describe(input).shape);
  return input - target;
}

/// |x|, whose derivative is 0 at 0 and at NaN, as in PyTorch.
template <class V>
TILEWISE_FORMULA V compute_absolute_error(const V& x) {
  return with_derivative(detach(abs(x)), x, select(abs(x) > 0, copysign(V(1), x), V(0)));
}

template <class V>
TILEWISE_FORMULA V apply_weight(const V& loss, const V& weight) {
  return describe(weight).is_given ? loss * weight : loss;
}

/// sum(loss) / count. The backward pass multiplies by the reciprocal, which is a loop invariant.
template <class V>
TILEWISE_FORMULA V divide_sum(const V& loss, const V& count) {
  const V total = sum(loss);
  return with_derivative(detach(total / count), total, 1 / max(count, 1));
}

/// "sum" and "mean" differ only in a scalar, so they share kernels.
template <class V>
TILEWISE_FORMULA V reduce_loss(const V& loss, std::string_view reduction) {
  if (reduction == "none") return loss;
  return divide_sum(loss, reduction == "sum" ? V(1) : count_elements(loss));
}

/// For a loss whose weighted mean divides by the sum of the weights.
template <class V>
TILEWISE_FORMULA V reduce_with_normalized_weight(const V& loss, const V& weight,
                                                 std::string_view reduction) {
  if (describe(weight).is_given && reduction == "mean") return sum(loss * weight) / sum(weight);
  return reduce_loss(apply_weight(loss, weight), reduction);
}

}  // namespace ops
}  // namespace tilewise::nn
