#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Logsigmoid : Activation {
  static constexpr char docstring[] = "log(sigmoid(x)).";
  static constexpr char torch_module[] = "LogSigmoid";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const V tail = log1p(exp(-abs(input)));
    out = with_slope(select(input < 0, input, V(0)) - tail, input, sigmoid(-input));
  }
};

}  // namespace tilewise::nn::ops
