// Reductions of each kind, and state with one value a row.
#pragma once

#include "tilewise/formula.h"

namespace probes::ops {

using tilewise::Operand;
using tilewise::Role;

struct RowStatistics {
  using Params = tilewise::NoParams;
  static constexpr Operand operands[] = {
      {"x", Role::input},         {"labels", Role::input},       {"peak", Role::state},
      {"centered", Role::output}, {"column_sums", Role::output}, {"loss", Role::output}};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, const V& labels, V& peak, V& centered,
                                   V& column_sums, V& loss) const {
    peak = max(peak, amax(x, -1, true));
    centered = x - mean(x, -1, true);
    column_sums = sum(x, 0);
    loss = mean(logsumexp(x, -1) - sum(select(column_index(x) == labels, x, 0.0f), -1));
  }
};

}  // namespace probes::ops
