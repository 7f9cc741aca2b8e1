#pragma once

#include "tilewise/ops/layers/norm_terms.h"

namespace tilewise::nn {

struct LayerNormParams {
  TensorShape normalized_shape;
  double eps = 1e-5;
};

namespace ops {

struct LayerNorm : Norm {
  static constexpr char docstring[] = R"(
      (input - mean) / sqrt(variance + eps) * weight + bias, in the dtype of `input`.

      The mean and the biased variance are over the last axes, whose extents are
      `normalized_shape`.)";
  static constexpr char signature[] = "input, normalized_shape, weight, bias, eps";
  static constexpr char torch_module[] = "LayerNorm";
  using Params = LayerNormParams;
  static constexpr Operand operands[] = {{"input", Role::input},
                                         {"weight", Role::optional},
                                         {"bias", Role::optional},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"normalized_shape", &Params::normalized_shape}, {"eps", &Params::eps, Domain::non_negative}};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{{kSampleExtent}}, {with_gradient(2), with_gradient(1), with_gradient(1)}},
      {{{kSampleExtent}}, {with_gradient(2), without_gradient(1), without_gradient(1)}},
      {{{kSampleExtent}}, {with_gradient(2), with_gradient(1)}},
      {{{kSampleExtent}},
       {with_gradient(2), with_gradient(1, DType::float32), with_gradient(1, DType::float32)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& weight, const V& bias, V& out) const {
    const auto axes = require_normalized_axes(input, params.normalized_shape);
    require_shape(describe(weight), params.normalized_shape);
    require_shape(describe(bias), params.normalized_shape);
    const DType dtype = describe(input).dtype;

    // The residual is the rounding error of the first mean, and carries the mean's derivative. So
    // the backward pass finds both of its sums in one stage.
    const V centered = input - detach(mean(input, axes, true));
    V residual = mean(centered, axes, true);
    // A 16-bit result is too coarse to show that error, so the sum is not evaluated.
    if (size_of(dtype) == 2) residual = with_derivative(V(0), residual, V(1));
    const V variance = compute_mean_square(centered, axes) - residual * residual;
    const V scale = rsqrt(max(variance, 0) + params.eps);

    V result = mul_add(centered, scale, -residual * scale);
    if (describe(weight).is_given) {
      result = describe(bias).is_given ? mul_add(result, weight, bias) : result * weight;
    } else if (describe(bias).is_given) {
      result += bias;
    }
    out = cast(result, dtype);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
