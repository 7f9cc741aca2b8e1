// The gradient of asinh.
#pragma once

#include "tilewise/formula.h"

namespace tilewise::ops {

struct AsinhGrad {
  static constexpr char docstring[] =
      "The gradient of asinh: dy / cosh(y), where `y` is the output of asinh.";
  using Params = NoParams;
  static constexpr Operand operands[] = {
      {"y", Role::input}, {"dy", Role::input}, {"out", Role::output}};
  static constexpr bool kRequiresEqualOperands = true;
  static constexpr bool kHasTorchFunction = true;
  static constexpr bool kIsFloat32UnderCudaAutocast = true;  // As torch.cosh is.

  template <class V>
  TILEWISE_FORMULA void operator()(const V& y, const V& dy, V& out) const {
    out = over_cosh(dy, y);
  }
};

}  // namespace tilewise::ops
