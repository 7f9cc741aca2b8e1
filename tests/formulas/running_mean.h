// An operator from outside the library that has state first, and no output.
#pragma once

#include "tilewise/formula.h"

namespace probes::ops {

struct RunningMean {
  using Role = tilewise::Role;
  struct Params {
    float weight;
  };
  static constexpr tilewise::Operand operands[] = {
      {"mean", Role::state}, {"outliers", Role::state}, {"x", Role::input}};
  static constexpr tilewise::Parameter<Params> parameters[] = {{"weight", &Params::weight}};

  Params params;
  float size = abs(params.weight);

  template <class V>
  TILEWISE_FORMULA void operator()(V& mean, V& outliers, const V& x) const {
    outliers += select((x < -1.0f) | (x > 1.0f), V(1.0f), 0.0f);
    mean *= 1 - size;
    mean -= x * -size;
  }
};

}  // namespace probes::ops
