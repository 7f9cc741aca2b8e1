// The vocabulary's functions, from the chip's Exp and Ln. Each is within 2^-15 of the exact result,
// given 1.5 ULP from those two. A Machine that counts buffers takes the hungrier side of a branch.
#pragma once

#include "tilewise/ascend/tile.h"
#include "tilewise/exponent.h"

namespace tilewise::ascend {

// Below this, a short series beats adding or subtracting 1.
inline constexpr float kSeriesLimit = 0x1p-5f;

template <class M>
__aicore__ inline Tile<M> expm1(Tile<M> x) {
  Tile<M> series = mul_add(mul_add(x, 1 / 6.0f, 0.5f), x, 1.0f) * x;
  Mask<M> small = abs(x) < kSeriesLimit;
  return select(last(small), last(series), exp(last(x)) - 1.0f);
}

template <class M>
__aicore__ inline Tile<M> log1p(Tile<M> x) {
  Tile<M> series = mul_add(mul_add(mul_add(x, -0.25f, 1 / 3.0f), x, -0.5f), x, 1.0f) * x;
  Mask<M> small = abs(x) < kSeriesLimit;
  return select(last(small), last(series), log(last(x) + 1.0f));
}

template <class M>
__aicore__ inline Tile<M> pow1pm1(Tile<M> x, float p) {
  return expm1(log1p(last(x)) * p);
}

template <class M>
__aicore__ inline Tile<M> pow_of_sum(Tile<M> a, Tile<M> b, const Exponent& p) {
  if (!M::kCounts && p.high == 0) return 1.0f;
  return exp(log(last(a) + last(b)) * p.high);
}

/// |x|^(p * share), but NaN where C99 has no real x^p.
template <class M>
__aicore__ inline Tile<M> size_of_power(const Tile<M>& x, const Exponent& p, float share) {
  if (!M::kCounts && p.high == 0) return 1.0f;
  Tile<M> base = M::kCounts || !p.whole ? select(x == -kInfinity, kInfinity, x) : abs(x);
  if (!M::kCounts && p.high > -kInfinity && p.high < kInfinity)
    return exp(log(last(base)) * (p.high * share));
  Mask<M> is_one = base == 1.0f;
  return select(last(is_one), 1.0f, exp(log(last(base)) * p.high));
}

template <class M>
__aicore__ inline Tile<M> pow(const Tile<M>& x, const Exponent& p) {
  Tile<M> size = size_of_power(x, p, 1);
  return M::kCounts || p.odd ? copysign(last(size), x) : last(size);
}

/// In two halves, so that x^p cannot overflow or underflow before the scale has acted.
template <class M>
__aicore__ inline Tile<M> scaled_pow(Tile<M> scale, const Tile<M>& x, const Exponent& p) {
  Tile<M> root = size_of_power(x, p, 0.5f);
  Tile<M> partial = last(scale) * (M::kCounts || p.odd ? copysign(root, x) : root);
  return last(partial) * last(root);
}

/// Multiplies twice by the root of 1 / cosh(x). That is at most 1, so it neither overflows the
/// numerator nor magnifies a subnormal's rounding.
template <class M>
__aicore__ inline Tile<M> over_cosh(const Tile<M>& numerator, const Tile<M>& x) {
  // Past 200 every finite numerator gives 0, but the root may be 0 only when x is infinite.
  Tile<M> size = abs(x);
  Tile<M> capped = mul_add(size, 0x1p-149f, min(size, 200.0f));
  size = 0.0f;
  constexpr float kLnRootHalf = -0.34657359f;
  Tile<M> h = exp(mul_add(last(capped), -0.5f, kLnRootHalf));  // 1 / cosh(x) = h^2 / (h^4 + 1/4)
  Tile<M> square = h * h;
  Tile<M> again = square;
  Tile<M> divisor = sqrt(mul_add(last(square), last(again), 0.25f));
  const Tile<M> root = last(h) / last(divisor);
  return numerator * root * root;
}

}  // namespace tilewise::ascend
