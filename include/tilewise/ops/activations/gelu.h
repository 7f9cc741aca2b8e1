#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct GeluParams {
  std::string_view approximate = "none";
};

namespace ops {

struct Gelu : Activation {
  static constexpr char docstring[] = R"(
      x times the standard normal distribution function of x.

      With `approximate="tanh"` it is x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2.)";
  static constexpr char torch_module[] = "GELU";
  using Params = GeluParams;
  static constexpr Parameter<Params> parameters[] = {
      {"approximate", &Params::approximate, Domain::any, {"none", "tanh"}}};
  static constexpr Params samples[] = {{"none"}, {"tanh"}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = params.approximate == "tanh" ? gelu_tanh(input) : gelu(input);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
