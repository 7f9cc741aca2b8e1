#pragma once

#include <limits>

#include "tilewise/ops/activations/elu.h"
#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct CeluParams {
  double alpha = 1;
};

namespace ops {

struct Celu : Activation {
  static constexpr char docstring[] =
      "x above 0, and alpha * (exp(x / alpha) - 1) elsewhere. `alpha` is not 0.";
  static constexpr char signature[] = "input, alpha, inplace";
  static constexpr char torch_module[] = "CELU";
  using Params = CeluParams;
  static constexpr Parameter<Params> parameters[] = {{"alpha", &Params::alpha}};
  static constexpr Params samples[] = {{}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    if (params.alpha == 0) throw ValueError("celu: alpha must not be 0");
    if (params.alpha == 1) {
      out = compute_elu(input, 1, 1);
      return;
    }
    const V z = input * (1 / params.alpha);
    V growth = expm1(z);
    V slope = exp(z);
    if (needs_compensation(input)) {
      // Limiting the slope keeps an infinite one from meeting an error of 0.
      const V correction = compute_product_error(input, 1 / params.alpha, z) *
                           min(slope, std::numeric_limits<float>::max());
      growth += correction;
      slope += correction;
    }
    // A tiny z may have underflowed.
    const V result = select((input > 0) | (abs(z) < 0x1p-60), input, growth * params.alpha);
    out = with_slope(result, input, select(input > 0, V(1), slope));
  }
};

}  // namespace ops
}  // namespace tilewise::nn
