// The formula functions that the entry points compose from the others.
#pragma once

#include "tilewise/exponent.h"

namespace tilewise {

/// A base of the value type.
template <class V>
struct Composite {
  TILEWISE_FORMULA friend void operator+=(V& a, const V& b) { a = a + b; }
  TILEWISE_FORMULA friend void operator-=(V& a, const V& b) { a = a - b; }
  TILEWISE_FORMULA friend void operator*=(V& a, const V& b) { a = a * b; }
  TILEWISE_FORMULA friend void operator/=(V& a, const V& b) { a = a / b; }

  TILEWISE_FORMULA friend V pow(const V& x, float p) { return pow(x, Exponent::of(p)); }

  TILEWISE_FORMULA friend V tanh(const V& x) {
    constexpr float kSaturated = 10;  // From here the result rounds to 1.
    const V size = abs(x);
    const V growth = expm1(select(size > kSaturated, kSaturated, size) * 2.0f);
    return copysign(growth / (growth + 2.0f), x);
  }

  /// 1 / (1 + e^-x), down to the subnormals.
  TILEWISE_FORMULA friend V sigmoid(const V& x) {
    const V decay = exp(-abs(x));
    return select(x < 0.0f, decay, 1.0f) / (decay + 1.0f);
  }
};

/// 1 / x^2 within 1.5 ULP. Two divisions, because x * x would overflow too soon.
template <class V>
TILEWISE_FORMULA V inverse_square(const V& x) {
  return 1.0f / x / x;
}

}  // namespace tilewise
