// The exponent of the vocabulary's `pow`, with the facts that every engine needs about it.
#pragma once

#include "tilewise/formula.h"

namespace tilewise {

struct Exponent {
  float high;  // The exponent is high + low exactly.
  float low;
  bool whole;
  bool odd;
  int safe_binades;  // x^p is far from overflow and underflow while |log2 x| is below this.

  TILEWISE_FORMULA static constexpr Exponent of(float p) {
    const float size = p < 0 ? -p : p;
    const int binades = size <= 1 ? 120 : (size <= 120 ? static_cast<int>(120 / size) : 0);
    // From 2^24 up, every float is even. A NaN is neither whole nor odd.
    if (!(size < 0x1p24f)) return {p, 0, size > 0, false, binades};
    const int truncated = static_cast<int>(p);
    const bool is_whole = static_cast<float>(truncated) == p;
    return {p, 0, is_whole, is_whole && truncated % 2 != 0, binades};
  }

  /// p - 1, without rounding it.
  TILEWISE_FORMULA static constexpr Exponent one_below(float p) {
    const Exponent original = of(p);
    Exponent result = of(p - 1);
    if (p > -kInfinity && p < kInfinity) {
      result.low = p > -1 && p < 1 ? p - (result.high + 1) : (p - result.high) - 1;
      result.whole = original.whole;
      result.odd = original.whole && !original.odd;
    }
    return result;
  }
};

}  // namespace tilewise
