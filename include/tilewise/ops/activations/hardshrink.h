#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct HardshrinkParams {
  double lambd = 0.5;
};

namespace ops {

struct Hardshrink : Activation {
  static constexpr char docstring[] = "0 where abs(x) <= lambd, and x elsewhere.";
  static constexpr char torch_module[] = "Hardshrink";
  using Params = HardshrinkParams;
  static constexpr Parameter<Params> parameters[] = {{"lambd", &Params::lambd}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    // As in PyTorch on the CPU, a NaN stays a NaN and has a gradient of 0.
    const V result = select(abs(input) <= params.lambd, V(0), input);
    out = with_derivatives_of(result, select(abs(input) > params.lambd, input, V(0)));
  }
};

}  // namespace ops
}  // namespace tilewise::nn
