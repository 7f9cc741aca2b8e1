// What the activations' formulas share.
#pragma once

#include "tilewise/tensor_operator.h"

namespace tilewise::nn::ops {

struct Activation : TensorOperator {
  static constexpr bool kHasTorchFunction = true;
  using Params = NoParams;
  static constexpr Operand operands[] = {{"input", Role::input}, {"out", Role::output}};
};

/// An activation of `gate`, times `up`.
struct GatedActivation : Activation {
  static constexpr Operand operands[] = {
      {"gate", Role::input}, {"up", Role::input}, {"out", Role::output}};
};

/// y, whose derivative by x is `slope`.
template <class V>
TILEWISE_FORMULA V with_slope(const V& y, const V& x, const V& slope) {
  return with_derivative(detach(y), x, slope);
}

/// y, with the derivatives of `model`. Only a backward pass evaluates any of `model`.
template <class V>
TILEWISE_FORMULA V with_derivatives_of(const V& y, const V& model) {
  return with_slope(y, model, V(1));
}

/// Only float32 results need extra steps against rounding: 16-bit results are far less precise than
/// their arithmetic, and float64 results have no bound in ULP.
template <class V>
TILEWISE_FORMULA bool needs_compensation(const V& operand) {
  return describe(operand).dtype == DType::float32;
}

/// `slope`, but NaN where x is infinite, for the functions whose gradient in PyTorch is.
template <class V>
TILEWISE_FORMULA V set_nan_at_infinity(const V& slope, const V& x) {
  return mul_add(x, 0, slope);
}

/// 1 / (1 + a * b), also where a * b overflows and the result is subnormal.
template <class V>
TILEWISE_FORMULA V invert_one_plus_product(const V& a, const V& b) {
  const V scale = 0x1p-32;
  return scale / mul_add(a * scale, b, scale);
}

/// What `product` lacks of x * factor. An exponential magnifies it. It is 0 where the exponential
/// of `product` is 0 or infinite in float32.
template <class V>
TILEWISE_FORMULA V compute_product_error(const V& x, double factor, const V& product) {
  const V error =
      mul_add(x, factor - static_cast<float>(factor), fused_mul_add(x, factor, -product));
  return detach(select(abs(product) < 200, error, V(0)));
}

/// scale * e^z = factor * e^exponent, where e^exponent is not subnormal unless the result is far
/// below it. For a float32 z <= 0.
template <class V>
struct ShiftedExponent {
  static constexpr double kExpOfMinus32 = 1.2664165549094176e-14;

  V exponent;
  V factor;

  TILEWISE_FORMULA ShiftedExponent(const V& z, double scale)
      : exponent(z + select(z < -64, V(32), V(0))),
        factor(select(z < -64, V(scale * kExpOfMinus32), V(scale))) {}
};

}  // namespace tilewise::nn::ops
