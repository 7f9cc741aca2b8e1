// An operator with a parameter of each type, and a formula that depends on them.
#pragma once

#include "tilewise/formula.h"

namespace probes::ops {

struct TypedParameters {
  using Role = tilewise::Role;
  struct Params {
    bool negate = false;
    double beta = 0.5;
    int doublings;
    std::int64_t seed = 0;
  };
  static constexpr tilewise::Operand operands[] = {{"x", Role::input}, {"out", Role::output}};
  static constexpr tilewise::Parameter<Params> parameters[] = {
      {"negate", &Params::negate},
      {"beta", &Params::beta, tilewise::Domain::fraction},
      {"doublings", &Params::doublings, tilewise::Domain::non_negative},
      {"seed", &Params::seed}};
  static constexpr Params samples[] = {{false, 0.5, 0, 0}};

  Params params;

  /// Leaves `out` unwritten if the seed is -1.
  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, V& out) const {
    V result = x * static_cast<float>(1 - params.beta) + static_cast<float>(params.seed % 10);
    for (int i = 0; i < params.doublings; ++i) result += result;
    if (params.seed != -1) out = params.negate ? -result : result;
  }
};

}  // namespace probes::ops
