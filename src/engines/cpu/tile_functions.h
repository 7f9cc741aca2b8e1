// The vectorized steps of a pass that do not depend on its formula.
#pragma once

#include "engines/cpu/tile.h"
#include "tilewise/runtime.h"

namespace tilewise::cpu {

/// Combines each row or column of `values`, whose rows have no gaps, into its accumulator. The
/// accumulators of consecutive rows are `accumulator_stride` apart, which may be 0.
using ReduceFunction = void (*)(const TileView& values, TileShape shape, double* accumulators,
                                std::int64_t accumulator_stride);

struct Reducer {
  double identity;
  ReduceFunction reduce_rows;     // A row has one accumulator.
  ReduceFunction reduce_columns;  // A row has an accumulator for each column.
};

/// For values of one type: float or double.
struct TileFunctions {
  Reducer sum;
  Reducer sum_of_squares;
  Reducer max;

  /// Writes consecutive rows, each of which repeats one of `values`. It may write one more vector.
  void (*expand_rows)(std::byte* destination, const std::byte* values, TileShape shape);
};

/// Defined in tile_functions-inl.h, which is compiled for each instruction set.
template <Isa, class Number>
const TileFunctions& get_isa_tile_functions();

template <class Number>
const TileFunctions& get_tile_functions([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return get_isa_tile_functions<Isa::avx512, Number>();
  if (isa == Isa::avx2) return get_isa_tile_functions<Isa::avx2, Number>();
#endif
  return get_isa_tile_functions<Isa::baseline, Number>();
}

}  // namespace tilewise::cpu
