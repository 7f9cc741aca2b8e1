#pragma once

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn::ops {

struct BinaryCrossEntropyWithLogits : Loss {
  static constexpr char docstring[] = R"(
      -pos_weight target log(sigmoid(input)) - (1 - target) log(sigmoid(-input)).

      `input` and `target` have one shape, to which `weight` and `pos_weight` broadcast.
      The result has the dtype of `target`, if that is floating-point.)";
  static constexpr char signature[] =
      "input, target, weight, size_average, reduce, reduction, pos_weight";
  static constexpr char torch_module[] = "BCEWithLogitsLoss";
  using Params = LossParams;
  static constexpr Operand operands[] = {{"input", Role::input},
                                         {"target", Role::input},
                                         {"weight", Role::optional},
                                         {"pos_weight", Role::optional},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}},
      {{"none"}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  /// An asymptote plus a remainder. Neither is negative, so their sum does not cancel.
  template <class V>
  TILEWISE_FORMULA static V compute_loss(const V& input, const V& target, const V& pos_weight) {
    const auto is_negative = input < 0;
    // This is -|input|, but the derivative of abs at 0 would make the gradient there wrong.
    const V exponent = input * select(is_negative, V(1), V(-1));
    const V remainder = log1p(exp(exponent));
    if (!describe(pos_weight).is_given) {
      return mul_add(select(is_negative, V(0), V(1)) - target, input, remainder);
    }
    const V positive_weight = pos_weight * target;
    const V negative_weight = 1 - target;
    const V slope = select(is_negative, -positive_weight, negative_weight);
    return mul_add(slope, input, (positive_weight + negative_weight) * remainder);
  }

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& weight,
                                   const V& pos_weight, V& out) const {
    const TensorShape& shape = describe(input).shape;
    require_shape(describe(target), shape);
    require_broadcastable_to(describe(weight), shape);
    require_broadcastable_to(describe(pos_weight), shape);
    const V loss = compute_loss(input, target, pos_weight);
    out = reduce_loss(apply_weight(loss, weight), params.reduction);
    if (is_floating_operand(describe(target))) out = cast(out, describe(target).dtype);
  }
};

}  // namespace tilewise::nn::ops
