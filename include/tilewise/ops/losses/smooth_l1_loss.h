#pragma once

#include <limits>

#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn {

struct SmoothL1LossParams {
  std::string_view reduction = "mean";
  double beta = 1;
};

namespace ops {

struct SmoothL1Loss : UnweightedLoss {
  static constexpr char docstring[] = R"(
      d^2 / (2 beta) where |d| < beta, and |d| - beta / 2 elsewhere, for d = input - target.)";
  static constexpr char signature[] = "input, target, size_average, reduce, reduction, beta";
  static constexpr char torch_module[] = "SmoothL1Loss";
  using Params = SmoothL1LossParams;
  static constexpr Parameter<Params> parameters[] = {kReductionParameter<Params>,
                                                     {"beta", &Params::beta, Domain::non_negative}};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(2), without_gradient(2)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA V compute_loss(const V& error) const {
    // The reciprocal of a smaller beta could overflow.
    if (params.beta < std::numeric_limits<float>::min()) return compute_absolute_error(error);
    const V slope = clamp(error * (1 / params.beta), -1.0, 1.0);
    const V loss = slope * mul_add(slope, -0.5 * params.beta, error);
    return with_derivative(detach(loss), error, slope);
  }

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, V& out) const {
    out = reduce_loss(compute_loss(subtract_target(input, target)), params.reduction);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
