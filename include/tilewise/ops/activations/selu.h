#pragma once

#include "tilewise/ops/activations/elu.h"
#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Selu : Activation {
  static constexpr char docstring[] = R"(
      1.0507 * elu(x, 1.6733),
      with the constants that preserve a mean of 0 and a variance of 1.)";
  static constexpr char signature[] = "input, inplace";
  static constexpr char torch_module[] = "SELU";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    constexpr double kAlpha = 1.6732632423543772848;
    constexpr double kScale = 1.0507009873554804934;
    out = compute_elu(input, kAlpha * kScale, kScale);
  }
};

}  // namespace tilewise::nn::ops
