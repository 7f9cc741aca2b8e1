// Iteration over the tiles of a Layout.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "call/layout.h"
#include "engines/cpu/source.h"
#include "engines/cpu/threads.h"
#include "engines/cpu/tile.h"

namespace tilewise::cpu {

/// Moves the dimension that gives a tile its rows to index 1, and adds one if the rank is 1. That
/// is the nearest outer dimension that is long enough, unless some operand is denser along an outer
/// dimension than along the innermost. Returns whether one is. The order of
/// `random_operands` does not matter, since they have no memory.
bool select_row_dimension(detail::Layout& layout, OperandSet random_operands = {});

/// A Layout divided into tiles, whose columns are dimension 0 and whose rows are dimension 1.
struct TileGrid {
  std::int64_t get_step(int dim) const {
    return dim == 0 ? tile.columns : (dim == 1 ? tile.rows : 1);
  }

  std::int64_t count_steps(int dim) const {
    const std::int64_t extent = layout.dims[dim].extent;
    return extent <= get_step(dim) ? 1 : ceil_div(extent, get_step(dim));
  }

  std::int64_t count_tiles() const {
    std::int64_t count = 1;
    for (int dim = 0; dim < layout.rank; ++dim) count *= count_steps(dim);
    return count;
  }

  const detail::Layout& layout;
  TileShape tile{};
  /// The dimensions, from the one that varies fastest between consecutive tiles.
  std::array<std::uint8_t, kMaxRank> order{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
};

class TileCursor {
 public:
  TileCursor(const TileGrid& grid, std::int64_t tile_index) : grid_(grid), layout_(grid.layout) {
    for (int i = 0; i < layout_.operands; ++i) origins_[i] = layout_.origins[i];
    for (int dim = 0; dim < layout_.rank; ++dim) indices_[dim] = 0;
    for (int i = 0; tile_index > 0; ++i) {
      const int dim = grid.order[i];
      move(dim, tile_index % grid.count_steps(dim) * grid.get_step(dim));
      tile_index /= grid.count_steps(dim);
    }
  }

  /// The address of each operand's first element in the tile.
  const detail::PerOperand<std::byte*>& get_origins() const { return origins_; }

  TileView get_view(int operand) const {
    return {origins_[operand], layout_.dims[0].strides[operand], layout_.dims[1].strides[operand]};
  }

  TileShape get_shape() const {
    return {std::min(grid_.tile.columns, layout_.dims[0].extent - indices_[0]),
            std::min(grid_.tile.rows, layout_.dims[1].extent - indices_[1])};
  }

  /// Moves to the next tile, or from the last to the first.
  void advance() {
    for (int i = 0; i < layout_.rank; ++i) {
      const int dim = grid_.order[i];
      const std::int64_t step = grid_.get_step(dim);
      if (indices_[dim] + step < layout_.dims[dim].extent) return move(dim, step);
      if (indices_[dim] != 0) move(dim, -indices_[dim]);
    }
  }

 private:
  void move(int dim, std::int64_t distance) {
    indices_[dim] += distance;
    for (int i = 0; i < layout_.operands; ++i) {
      origins_[i] += distance * layout_.dims[dim].strides[i];
    }
  }

  const TileGrid& grid_;
  const detail::Layout& layout_;
  std::array<std::int64_t, kMaxRank> indices_;
  detail::PerOperand<std::byte*> origins_;
};

}  // namespace tilewise::cpu
