#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn {

struct GaussianNllLossParams {
  bool full = false;
  double eps = 1e-6;
  std::string_view reduction = "mean";
};

namespace ops {

struct GaussianNllLoss : Loss {
  static constexpr char docstring[] = R"(
      (log(v) + (input - target)^2 / v) / 2 for v = max(var, eps). `full` adds log(2 pi) / 2.

      `var` is a number, or has the rank of `input` and broadcasts to it, or has the shape of
      `input` without the last axis. A negative `var` raises ValueError on the CPU, and gives NaN
      on other engines.)";
  static constexpr char signature[] = "input, target, var, full, eps, reduction";
  static constexpr char torch_module[] = "GaussianNLLLoss";
  static constexpr bool kIsFloat32UnderCpuAutocast = false;
  using Params = GaussianNllLossParams;
  static constexpr Operand operands[] = {
      {"input", Role::input}, {"target", Role::input}, {"var", Role::input}, {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {{"full", &Params::full},
                                                     {"eps", &Params::eps, Domain::non_negative},
                                                     kReductionParameter<Params>};
  // A model that uses this loss predicts the variance too.
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2), with_gradient(2)}},
      {{}, {with_gradient(2), without_gradient(2), without_gradient(2)}}};

  Params params;

  /// `var`, with its axes aligned to those of `shape`.
  template <class V>
  TILEWISE_FORMULA static V align_variance(const V& var, const TensorShape& shape) {
    const OperandInfo& operand = describe(var);
    if (operand.shape.rank() == 0 || operand.shape.rank() == shape.rank()) {
      require_broadcastable_to(operand, shape);
      return var;
    }
    TensorShape batch_shape;
    for (int dim = 0; dim < shape.rank() - 1; ++dim) batch_shape.append(shape[dim]);
    if (!may_be_equal(operand.shape, batch_shape)) {
      operand.reject_shape("have the rank, or all but the last extent, of", &shape);
    }
    return unsqueeze(var, -1);
  }

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& var, V& out) const {
    const V error = subtract_target(input, target);
    const V aligned = align_variance(var, describe(input).shape);
    check(!(var < 0), var, "var must not be negative");

    // As in PyTorch, the gradient passes through the clamp.
    const V clamped = select(aligned < 0, kNaN, clamp(aligned, params.eps, kInfinity));
    const V variance = with_derivative(detach(clamped), aligned, V(1));
    // Dividing first avoids the overflow of error^2.
    const V slope = error / variance;
    const V half_slope = slope * 0.5;
    const V normalizer = mul_add(log(variance), 0.5, params.full ? kHalfLogTwoPi : 0);

    V loss = detach(mul_add(half_slope, error, normalizer));
    loss = with_derivative(loss, error, slope);
    loss = with_derivative(loss, variance, neg_mul_add(half_slope, slope, 0.5 / variance));
    out = reduce_loss(loss, params.reduction);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
