// Gives a fused function the halves and the join, which only a C++ formula can name.
#include "tilewise/tensor_operator.h"

namespace tilewise::ops {

struct Halves : TensorOperator {
  struct Params {
    int half;
    int dim;
  } params;
  static constexpr Parameter<Params> parameters[] = {{"half", &Params::half},
                                                     {"dim", &Params::dim}};
  static constexpr Operand operands[] = {
      {"a", Role::input}, {"b", Role::optional}, {"out", Role::output}};
  static constexpr bool kPromotesIntegers = true;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& a, const V& b, V& out) const {
    if (describe(b).is_given) {
      out = join_halves(a, b, params.dim);
    } else {
      out = params.half == 0 ? first_half(a, params.dim) : second_half(a, params.dim);
    }
  }
};

}  // namespace tilewise::ops
