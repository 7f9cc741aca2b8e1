// Two checks, of which one has a message that the text of a Program must escape.
#include "tilewise/formula.h"

namespace tilewise::ops {

struct CheckedScale {
  using Params = NoParams;
  static constexpr Operand operands[] = {
      {"x", Role::input}, {"factor", Role::input}, {"out", Role::output}};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, const V& factor, V& out) const {
    check(x >= 0, x, "x must not be negative");
    check(factor < 100, factor, "factor must be \"small\"\n\\ \xe2\x89\xa4 99%22");
    out = x * factor;
  }
};

}  // namespace tilewise::ops
