#pragma once

#include "tilewise/ops/layers/softmax_terms.h"

namespace tilewise::nn::ops {

struct Softmax : SoftmaxOperator {
  static constexpr char docstring[] = R"(
      exp(input), divided by its sum along the axis `dim`.)";
  static constexpr char torch_module[] = "Softmax";

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const int dim = require_axis(describe(input), params.dim);
    const V terms = exp(input - compute_shift(input, dim));
    const V y = save(terms * (1 / sum(terms, dim, true)));
    // dy = y dx - y sum(y dx), so the backward pass reads only y and evaluates no exponential.
    const V scaled = with_derivative(detach(y), input, y);
    out = with_derivative(scaled, -sum(scaled, dim, true), y);
  }
};

}  // namespace tilewise::nn::ops
