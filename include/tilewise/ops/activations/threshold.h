#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct ThresholdParams {
  double threshold;
  double value;
};

namespace ops {

struct Threshold : Activation {
  static constexpr char docstring[] = "`value` where x <= threshold, and x elsewhere.";
  static constexpr char signature[] = "input, threshold, value, inplace";
  static constexpr char torch_module[] = "Threshold";
  using Params = ThresholdParams;
  static constexpr Parameter<Params> parameters[] = {{"threshold", &Params::threshold, Domain::any},
                                                     {"value", &Params::value, Domain::any}};
  static constexpr Params samples[] = {{0, 0}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    out = select(input <= params.threshold, V(params.value), input);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
