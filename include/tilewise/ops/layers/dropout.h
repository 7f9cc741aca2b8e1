#pragma once

#include "tilewise/tensor_operator.h"

namespace tilewise::nn {

struct DropoutParams {
  double p = 0.5;
  std::int64_t seed;
};

namespace ops {

struct Dropout : TensorOperator {
  static constexpr char docstring[] = R"(
      Sets each element to zero with probability `p`, and divides the others by 1 - p.

      The mask is a hash of a seed and of each element's row-major index, so it is never stored.)";
  static constexpr char signature[] = "input, p, training, inplace, *, seed";
  static constexpr char torch_module[] = "Dropout";
  static constexpr bool kHasTorchFunction = true;
  using Params = DropoutParams;
  static constexpr Operand operands[] = {{"input", Role::input}, {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {{"p", &Params::p, Domain::unit_interval},
                                                     {"seed", &Params::seed}};
  static constexpr SampleCall<Params> sample_calls[] = {{{0.5, 0}, {with_gradient(1)}}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    const double scale = params.p < 1 ? 1 / (1 - params.p) : 0;
    const V uniform = random_uniform(input, static_cast<double>(params.seed));
    // As in PyTorch, a dropped NaN or infinity gives NaN.
    out = input * select(uniform < params.p, V(0), V(scale));
  }
};

}  // namespace ops
}  // namespace tilewise::nn
