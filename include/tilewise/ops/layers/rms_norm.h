#pragma once

#include <limits>

#include "tilewise/ops/layers/norm_terms.h"

namespace tilewise::nn {

struct RmsNormParams {
  TensorShape normalized_shape;
  std::optional<double> eps{};
  double weight_offset = 0;
};

namespace ops {

struct RmsNorm : Norm {
  static constexpr char docstring[] = R"(
      input / sqrt(mean(input^2) + eps) * (weight + weight_offset), in the dtype of `input`.

      The mean is over the last axes, whose extents are `normalized_shape`. `eps` defaults to the
      machine epsilon of float32, or of float64 for a float64 input. Without `weight`,
      `weight_offset` has no effect.)";
  static constexpr char signature[] = "input, normalized_shape, weight, eps, *, weight_offset";
  static constexpr char torch_module[] = "RMSNorm";
  using Params = RmsNormParams;
  static constexpr Operand operands[] = {
      {"input", Role::input}, {"weight", Role::optional}, {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"normalized_shape", &Params::normalized_shape},
      {"eps", &Params::eps, Domain::non_negative},
      {"weight_offset", &Params::weight_offset}};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{{kSampleExtent}}, {with_gradient(2), with_gradient(1)}},
      {{{kSampleExtent}}, {with_gradient(2), without_gradient(1)}},
      {{{kSampleExtent}}, {with_gradient(2), with_gradient(1, DType::float32)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& weight, V& out) const {
    const auto axes = require_normalized_axes(input, params.normalized_shape);
    require_shape(describe(weight), params.normalized_shape);
    const DType dtype = describe(input).dtype;
    const double eps =
        params.eps.value_or(dtype == DType::float64 ? std::numeric_limits<double>::epsilon()
                                                    : std::numeric_limits<float>::epsilon());
    V result = input * rsqrt(compute_mean_square(input, axes) + eps);
    if (describe(weight).is_given) result *= weight + params.weight_offset;
    out = cast(result, dtype);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
