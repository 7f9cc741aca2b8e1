#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct LeakyReluParams {
  double negative_slope = 0.01;
};

namespace ops {

struct LeakyRelu : Activation {
  static constexpr char docstring[] = "x above 0, and negative_slope * x elsewhere.";
  static constexpr char signature[] = "input, negative_slope, inplace";
  static constexpr char torch_module[] = "LeakyReLU";
  using Params = LeakyReluParams;
  static constexpr Parameter<Params> parameters[] = {{"negative_slope", &Params::negative_slope}};
  static constexpr Params samples[] = {{}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const auto select_slope = [&](const V& x) {
      return select(x > 0, V(1), V(params.negative_slope));
    };
    out = input * select_slope(input);
    if (params.negative_slope >= 0) {  // The result is then positive only where the input is.
      const V result = save(out);
      out = with_slope(result, input, select_slope(result));
    }
  }
};

}  // namespace ops
}  // namespace tilewise::nn
