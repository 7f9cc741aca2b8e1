// An operator that exposes min, max and clamp.
#pragma once

#include "tilewise/formula.h"

namespace probes::ops {

struct Extrema {
  using Role = tilewise::Role;
  struct Params {
    float limit;
  };
  static constexpr tilewise::Operand operands[] = {{"x", Role::input},
                                                   {"a", Role::input},
                                                   {"b", Role::input},
                                                   {"min", Role::output},
                                                   {"max", Role::output},
                                                   {"clamp", Role::output},
                                                   {"clamp_to_scalars", Role::output}};
  static constexpr tilewise::Parameter<Params> parameters[] = {
      {"limit", &Params::limit, tilewise::Domain::any}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, const V& a, const V& b, V& smaller, V& larger,
                                   V& clamped, V& clamped_to_scalars) const {
    smaller = min(x, a);
    larger = max(x, a);
    clamped = clamp(x, a, b);
    clamped_to_scalars = clamp(x, -2.0f, params.limit);
  }
};

}  // namespace probes::ops
