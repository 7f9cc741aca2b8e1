// Host tiling, for every operator. It needs neither the simulator nor the vendor's headers.
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include "tilewise/ascend/evaluate.h"
#include "tilewise/ascend/partition.h"

namespace tilewise::ascend {

/// A Machine that issues nothing.
class Counter {
 public:
  static constexpr bool kCounts = true;

  static Slots& slots() {
    thread_local Slots of_this_thread;
    return of_this_thread;
  }
  template <Opcode>
  static void issue(int, Source, Source, Source) {}
  static void widen(int, int) {}
  static void narrow(int, int) {}

  /// Raises `needs` to the formula's.
  template <class Op, class Formula>
  static void count(const Formula& formula, const Format* formats, BufferRequirements& needs) {
    slots() = {};
    const BufferRequirements own = rehearse<Op, Counter>(formula, formats, EachOperand<Op>());
    if (slots().overflowed())
      throw std::invalid_argument("tiling: the formula has over 64 live values or 32 masks");
    needs = {own.in_bytes, own.out_bytes, std::max(needs.scratch_tiles, own.scratch_tiles),
             std::max(needs.mask_tiles, own.mask_tiles)};
  }
};

/// Every formula that Op::choose can pick. It calls its argument with each type somewhere, so
/// merely compiling that call can enlist them all, before main.
template <class Op>
class Variants {
 public:
  static BufferRequirements hungriest(const Format* formats, const typename Op::Params& params) {
    BufferRequirements needs;
    with_formula<Op>(
        params,
        [&](const auto& formula) {
          (void)kEnlisted<std::decay_t<decltype(formula)>>;
          Counter::count<Op>(formula, formats, needs);
        },
        0);
    for (const Count count : all()) count(formats, needs);
    return needs;
  }

 private:
  using Count = void (*)(const Format*, BufferRequirements&);

  static std::vector<Count>& all() {
    static std::vector<Count> counts;
    return counts;
  }

  template <class Formula>
  static void count_blank(const Format* formats, BufferRequirements& needs) {
    Counter::count<Op>(Formula{}, formats, needs);
  }

  template <class Formula>
  static inline const bool kEnlisted = (all().push_back(count_blank<Formula>), true);
};

template <class Op>
using Formats = std::array<Format, kOperands<Op>>;

/// A kernel may read its parameters from global memory, so this allows for any.
template <class Op>
BufferRequirements needs_of(const Formats<Op>& formats, const typename Op::Params& params = {}) {
  static_assert(std::size(Op::operands) <= kMaxTileOperands, "a kernel takes at most 16 operands");
  return Variants<Op>::hungriest(formats.data(), params);
}

/// The tiling for `count` elements, with a format for each operand. Launch plan.cores cores.
template <class Op>
Tiling<Op> tile(std::int64_t count, const Formats<Op>& formats,
                const typename Op::Params& params = {}, const sim::Chip& chip = sim::kA2) {
  Tiling<Op> tiling{partition_elements(count, needs_of<Op>(formats, params), chip), params};
  std::copy(formats.begin(), formats.end(), tiling.plan.formats);
  tiling.plan.scalars = formats[0];
  return tiling;
}

}  // namespace tilewise::ascend
