#pragma once

#include "tilewise/ops/layers/softmax_terms.h"

namespace tilewise::nn::ops {

struct LogSoftmax : SoftmaxOperator {
  static constexpr char docstring[] = R"(
      The logarithm of softmax along the axis `dim`, which stays finite where softmax underflows.)";
  static constexpr char torch_module[] = "LogSoftmax";

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const int dim = require_axis(describe(input), params.dim);
    const V shifted = input - compute_shift(input, dim);
    out = shifted - log(sum(exp(shifted), dim, true));
  }
};

}  // namespace tilewise::nn::ops
