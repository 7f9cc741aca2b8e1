#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct SoftplusParams {
  double beta = 1;
  double threshold = 20;
};

namespace ops {

struct Softplus : Activation {
  static constexpr char docstring[] =
      "log(1 + exp(beta * x)) / beta, or x where beta * x is above `threshold`.";
  static constexpr char torch_module[] = "Softplus";
  static constexpr bool kIsFloat32UnderCudaAutocast = true;
  using Params = SoftplusParams;
  static constexpr Parameter<Params> parameters[] = {
      {"beta", &Params::beta}, {"threshold", &Params::threshold, Domain::any}};
  static constexpr Params samples[] = {{}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const double beta = params.beta;
    const V z = input * beta;
    const V linear_part = select(z > 0, input, V(0));
    V result = mul_add(log1p(exp(-abs(z))), 1 / beta, linear_part);
    V slope = sigmoid(z);
    if (needs_compensation(input) && beta != 1 && beta != 0) {
      const V error = compute_product_error(input, beta, z);
      const ShiftedExponent<V> shifted(-abs(z), 1 / beta);
      const V tail = log1p(exp(shifted.exponent));
      // Where the error matters, the tail is proportional to e^-|z|.
      const V correction = tail * select(z > 0, -error, error);
      result = mul_add(tail, shifted.factor, mul_add(correction, shifted.factor, linear_part));
      slope = mul_add(slope, neg_mul_add(slope, error, error), slope);
    }
    const auto is_linear = z > params.threshold;
    out = with_slope(select(is_linear, input, result), input, select(is_linear, V(1), slope));
  }
};

}  // namespace ops
}  // namespace tilewise::nn
