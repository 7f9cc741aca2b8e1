// The state of tilewise.torch.Ftrl, in which the weight is primary. docs/ftrl.md has the equations.
//
//   mode        accum   residual
//   active      n       the weight's rounding error
//   dead zone   -n      the textbook z
//   cold        n       kColdResidual
#pragma once

#include <limits>

#include "tilewise/dtype.h"
#include "tilewise/exponent.h"

namespace tilewise::ops {

inline constexpr float kColdResidual = std::numeric_limits<float>::max();

/// The hyperparameters that relate a weight to the textbook z.
struct FtrlHyperparameters {
  double lr;
  double l1;
  double l2;
  double lr_power;
  double beta;
};

/// D = (n^q + beta) / lr + 2 l2, with q = -lr_power.
struct FtrlDenominator {
  float inverse_lr;
  float damping;
  Exponent q;

  TILEWISE_FORMULA static FtrlDenominator make(const FtrlHyperparameters& h) {
    return {static_cast<float>(1 / h.lr), static_cast<float>(h.beta / h.lr + 2 * h.l2),
            Exponent::of(static_cast<float>(-h.lr_power))};
  }

  template <class V>
  TILEWISE_FORMULA V compute(const V& n) const {
    if (q.high == 0.5f) return mul_add(sqrt(n), inverse_lr, damping);
    if (q.high == 0) return inverse_lr + damping;
    return mul_add(pow(n, q), inverse_lr, damping);
  }
};

/// Whether both the denominator d and its reciprocal are finite.
template <class V>
TILEWISE_FORMULA auto is_invertible(const V& d) {
  return (d >= 0x1p-126f) & (d < kInfinity);
}

/// One element's weight and its state.
template <class V>
struct FtrlElement {
  V stored;
  V accum;
  V residual;

  template <class Mask>
  TILEWISE_FORMULA FtrlElement replace_where(const Mask& mask, const FtrlElement& other) const {
    return {select(mask, other.stored, stored), select(mask, other.accum, accum),
            select(mask, other.residual, residual)};
  }

  TILEWISE_FORMULA void store(V& weight_out, V& accum_out, V& residual_out) const {
    weight_out = stored;
    accum_out = accum;
    residual_out = residual;
  }

  TILEWISE_FORMULA auto has_finite_state() const {
    return (abs(accum) < kInfinity) & (abs(residual) < kInfinity);
  }

  /// The residual of an active element, unless an edit has made it too large to be one.
  TILEWISE_FORMULA V get_rounding_error(DType dtype) const {
    const V error = select(signbit(accum), 0.0f, residual);
    return select(rough_round_to(stored + error, dtype) == stored, error, 0.0f);
  }

  /// `dtype` is the stored weight's. For float32, adding the rounding error changes nothing.
  TILEWISE_FORMULA V get_weight(DType dtype) const {
    return dtype == DType::float32 ? stored : stored + get_rounding_error(dtype);
  }

  /// r = z + w D: -sign(w) l1, or at w = 0 the position in the dead zone.
  TILEWISE_FORMULA V get_offset(float l1, DType dtype) const {
    // Scaled by 2^254, any non-zero weight saturates the clamp.
    const V position = select(signbit(accum), residual, 0.0f);
    return clamp(mul_add(get_weight(dtype) * 0x1p127f, -0x1p127f, position), -l1, l1);
  }

  /// The element whose accumulator is n, whose denominator is d and whose z is r + g - w d.
  TILEWISE_FORMULA FtrlElement solve(const V& n, const V& d, const V& r, const V& g, float l1,
                                     DType dtype) const {
    const V z = neg_mul_add(get_weight(dtype), d, r + g);
    const V sign = copysign(V(1.0f), z);
    // The reciprocal does not wait for z, as a quotient would.
    const V delta = mul_add(mul_add(sign, -l1, r) + g, -1.0f / d, get_rounding_error(dtype));
    const V weight = stored + delta;
    const V rounded = rough_round_to(weight, dtype);
    const FtrlElement active{rounded, n, delta - (rounded - stored)};
    // This is |z| <= l1. Testing z itself could, by rounding, leave an active weight of the wrong
    // sign, from which the next step would recover a z that is off by 2 l1.
    return active.replace_where(weight * sign >= 0.0f, {0.0f, -n, z});
  }
};

}  // namespace tilewise::ops
