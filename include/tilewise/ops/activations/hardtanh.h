#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn {

struct HardtanhParams {
  double min_val = -1;
  double max_val = 1;
};

namespace ops {

/// Its gradient is 0 at the limits, and at NaN.
template <class V>
TILEWISE_FORMULA V clamp_with_open_gradient(const V& x, double low, double high) {
  // The stored result tells which elements were clamped only if every dtype holds the limits.
  const auto is_exact = [](double limit) { return abs(limit) <= 256 && limit == floor(limit); };
  const bool saves_result = is_exact(low) && is_exact(high);
  const V result = saves_result ? save(clamp(x, low, high)) : clamp(x, low, high);
  const V tested = saves_result ? result : x;
  return with_derivatives_of(result, select((tested > low) & (tested < high), x, V(0)));
}

struct Hardtanh : Activation {
  static constexpr char docstring[] = "x clamped to [min_val, max_val].";
  static constexpr char signature[] = "input, min_val, max_val, inplace";
  static constexpr char torch_module[] = "Hardtanh";
  using Params = HardtanhParams;
  static constexpr Parameter<Params> parameters[] = {{"min_val", &Params::min_val, Domain::any},
                                                     {"max_val", &Params::max_val, Domain::any}};
  static constexpr Params samples[] = {{}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    if (params.min_val > params.max_val) {
      throw ValueError("hardtanh: min_val must not be greater than max_val");
    }
    out = clamp_with_open_gradient(input, params.min_val, params.max_val);
  }
};

}  // namespace ops
}  // namespace tilewise::nn
