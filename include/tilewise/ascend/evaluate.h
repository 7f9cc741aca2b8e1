// Running a formula on one tile of each operand. The kernel and the host share this.
#pragma once

#include <utility>

#include "tilewise/ascend/functions.h"

namespace tilewise::ascend {

template <class Op>
inline constexpr int kOperands = sizeof(Op::operands) / sizeof(Operand);

template <class Op, int K>
inline constexpr bool kIsRead = is_read(Op::operands[K].role);

template <class Op, int K>
inline constexpr bool kIsWritten = is_written(Op::operands[K].role);

template <class Op>
using EachOperand = std::make_integer_sequence<int, kOperands<Op>>;

template <class Op, class Machine, class Formula, int... K>
__aicore__ inline void evaluate(const Formula& formula, const Format* formats,
                                std::integer_sequence<int, K...>) {
  using V = Tile<Machine>;
  Machine::slots().restart();
  V values[] = {(kIsRead<Op, K> ? V::load(K, formats[K]) : V())...};
  formula(values[K]...);
  ((kIsWritten<Op, K> ? values[K].store(K, formats[K]) : void()), ...);
}

/// Runs the formula while the Machine issues nothing. The first run finds which values become
/// outputs, and the second what is left to go in scratch.
template <class Op, class Machine, class Formula, int... K>
__aicore__ inline BufferRequirements rehearse(const Formula& formula, const Format* formats,
                                              std::integer_sequence<int, K...> operands) {
  for (int run = 0; run < 2; ++run) evaluate<Op, Machine>(formula, formats, operands);
  return {((kIsRead<Op, K> ? size_of(formats[K]) : 0) + ...),
          ((kIsWritten<Op, K> ? size_of(formats[K]) : 0) + ...), Machine::slots().scratch_tiles(),
          Machine::slots().mask_tiles()};
}

}  // namespace tilewise::ascend
