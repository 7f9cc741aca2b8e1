#pragma once

#include "tilewise/ops/activations/terms.h"
#include "tilewise/ops/requirements.h"

namespace tilewise::nn {

struct GluParams {
  int dim = -1;
};

namespace ops {

struct Glu : Activation {
  static constexpr char docstring[] = R"(
      The gated linear unit, a * sigmoid(b), where a and b are the halves of `input` along `dim`.)";
  static constexpr char torch_module[] = "GLU";
  using Params = GluParams;
  static constexpr Parameter<Params> parameters[] = {{"dim", &Params::dim}};
  static constexpr SampleCall<Params> sample_calls[] = {{{}, {with_gradient(2)}}};

  static constexpr double kShift = 87.234375;
  static constexpr double kExpOfMinusShift = 1.3019440021677831e-38;  // Barely normal in float32.

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    require_even_extent(describe(input), params.dim, "have an even extent along dim");
    const V a = first_half(input, params.dim);
    const V b = second_half(input, params.dim);

    // decay = e^-|b| is computed in two factors, since its product with a large `a` may be normal
    // where it is not.
    const auto is_shifted = abs(b) > kShift;
    const V shifted_decay = exp(select(is_shifted, V(kShift), V(0)) - abs(b));
    const V scale = select(is_shifted, V(kExpOfMinusShift), V(1));
    const V decay = shifted_decay * scale;
    const V product = a * shifted_decay * scale;

    const auto is_negative = b < 0;
    const V sum = decay + 1;
    const V slope_a = with_derivatives_of(select(is_negative, decay, V(1)) / sum, sigmoid(b));
    const V slope_b =
        with_derivatives_of(product / mul_add(decay, decay + 2, 1), a * sigmoid(b) * sigmoid(-b));
    out =
        with_derivative(with_slope(select(is_negative, product, a) / sum, a, slope_a), b, slope_b);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
