#pragma once

#include "tilewise/ops/requirements.h"

namespace tilewise::nn::ops {

struct ApplyRotary : TensorOperator {
  static constexpr char docstring[] = R"(
      Rotary position embedding: x * cos + rotate_half(x) * sin, which has the shape of `x`.

      If a and b are the halves of `x` along its last axis, rotate_half(x) is -b followed by a.
      `cos` and `sin` must broadcast to the shape of `x`.)";
  static constexpr bool kHasTorchFunction = true;
  using Params = NoParams;
  static constexpr Operand operands[] = {
      {"x", Role::input}, {"cos", Role::input}, {"sin", Role::input}, {"out", Role::output}};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, {with_gradient(4), without_gradient(2), without_gradient(2)}}};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, const V& cos, const V& sin, V& out) const {
    require_even_extent(describe(x), -1, "have an even last extent");
    require_broadcastable_to(describe(cos), describe(x).shape);
    require_broadcastable_to(describe(sin), describe(x).shape);
    out = x * cos + join_halves(-second_half(x, -1), first_half(x, -1), -1) * sin;
  }
};

}  // namespace tilewise::nn::ops
