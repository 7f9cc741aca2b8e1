#include "engines/cpu/tile.h"

#include <algorithm>
#include <cstdlib>

#include "engines/cpu/copy.h"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t kShortRun = 8;

bool is_transposed(const TileView& view) {
  return view.row_stride != 0 && std::abs(view.row_stride) < std::abs(view.column_stride);
}

template <std::int64_t Size>
void copy_elements(TileView to, TileView from, TileShape tile) {
  const bool by_column = tile.rows >= kShortRun && (is_transposed(to) || is_transposed(from) ||
                                                    tile.columns < Chunk<Size>::kLanes);
  if (by_column) {
    std::swap(to.column_stride, to.row_stride);
    std::swap(from.column_stride, from.row_stride);
    std::swap(tile.columns, tile.rows);
  }
  constexpr std::int64_t kSide = Chunk<Size>::kLanes;
  const bool inward = from.column_stride == Size && to.row_stride == Size;
  const bool outward = from.row_stride == Size && to.column_stride == Size;
  if ((inward || outward) && std::min(tile.columns, tile.rows) >= kSide) {
    // The last squares overlap those before them.
    for (std::int64_t row = 0; row < tile.rows; row += kSide) {
      for (std::int64_t column = 0; column < tile.columns; column += kSide) {
        const TileShape offset{std::min(column, tile.columns - kSide),
                               std::min(row, tile.rows - kSide)};
        transpose_square<Size>(to.get_address(offset), inward ? to.column_stride : to.row_stride,
                               from.get_address(offset),
                               inward ? from.row_stride : from.column_stride);
      }
    }
    return;
  }
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    copy_run<Size>(to.origin + row * to.row_stride, to.column_stride,
                   from.origin + row * from.row_stride, from.column_stride, tile.columns);
  }
}

}  // namespace

void copy_tile(TileView to, TileView from, TileShape tile, std::int64_t size) {
  size == 4 ? copy_elements<4>(to, from, tile) : copy_elements<2>(to, from, tile);
}

}  // namespace tilewise::cpu
