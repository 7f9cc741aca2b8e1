#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn::ops {

struct BinaryCrossEntropy : WeightedLoss {
  static constexpr char docstring[] = R"(
      -target log(input) - (1 - target) log(1 - input), with each logarithm at least -100.

      `input` and `target` have one shape, to which `weight` broadcasts. An element of either
      that is outside [0, 1] raises ValueError on the CPU, and gives NaN on other engines.)";
  static constexpr char signature[] = "input, target, weight, size_average, reduce, reduction";
  static constexpr char torch_module[] = "BCELoss";
  using Params = LossParams;
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  static constexpr double kMinLogarithm = -100;
  static constexpr double kMinDenominator = 1e-12;

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& weight, V& out) const {
    require_shape(describe(target), describe(input).shape);
    require_broadcastable_to(describe(weight), describe(input).shape);
    const auto is_target_valid = (target >= 0) & (target <= 1);
    check((input >= 0) & (input <= 1), input, "input must be from 0 to 1");
    check(is_target_valid, target, "target must be from 0 to 1");

    const V log_input = log(input);
    const V log_complement = log1p(-input);
    const V negative_term = (target - 1) * clamp(log_complement, kMinLogarithm, 0.0);
    const V value = neg_mul_add(target, clamp(log_input, kMinLogarithm, 0.0), negative_term);

    // As in PyTorch, the derivatives ignore kMinLogarithm.
    const V denominator = clamp((1 - input) * input, kMinDenominator, 1.0);
    V loss = detach(select(is_target_valid, value, kNaN));
    loss = with_derivative(loss, input, (input - target) / denominator);
    loss = with_derivative(loss, target, log_complement - log_input);
    out = reduce_loss(apply_weight(loss, weight), params.reduction);
  }
};

}  // namespace tilewise::nn::ops
