#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct EluParams {
  double alpha = 1;
};

namespace ops {

/// positive_scale * x above 0, and negative_scale * (e^x - 1) elsewhere.
template <class V>
TILEWISE_FORMULA V compute_elu(const V& x, double negative_scale, double positive_scale) {
  V negative_slope = exp(x) * negative_scale;
  if (needs_compensation(x) && abs(negative_scale) > 2) {
    const ShiftedExponent<V> shifted(x, negative_scale);
    negative_slope = exp(shifted.exponent) * shifted.factor;
  }
  const auto is_positive = x > 0;
  const V negative_result = expm1(x) * negative_scale;
  const V result = select(is_positive, x * positive_scale, negative_result);
  return with_slope(result, x, select(is_positive, V(positive_scale), negative_slope));
}

struct Elu : Activation {
  static constexpr char docstring[] = "x above 0, and alpha * (exp(x) - 1) elsewhere.";
  static constexpr char signature[] = "input, alpha, inplace";
  static constexpr char torch_module[] = "ELU";
  using Params = EluParams;
  static constexpr Parameter<Params> parameters[] = {{"alpha", &Params::alpha}};
  static constexpr Params samples[] = {{}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = compute_elu(input, params.alpha, 1);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
