// Two-dimensional tiles of a tensor, and copies between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tilewise::cpu {

struct TileShape {
  std::int64_t columns;
  std::int64_t rows;

  bool operator==(const TileShape&) const = default;
};

/// A tile in memory. Strides are in bytes.
struct TileView {
  std::byte* origin;
  std::int64_t column_stride;
  std::int64_t row_stride;

  std::byte* get_address(TileShape offset) const {
    return origin + offset.columns * column_stride + offset.rows * row_stride;
  }

  /// Whether the elements of `size` bytes are in row-major order with no gaps.
  bool is_consecutive(TileShape shape, std::int64_t size) const {
    return column_stride == size && (shape.rows == 1 || row_stride == shape.columns * size);
  }
};

/// Copies elements of `size` bytes, which is 2 or 4.
void copy_tile(TileView to, TileView from, TileShape tile, std::int64_t size);

/// For views whose rows have no gaps.
inline void copy_packed_rows(TileView to, TileView from, TileShape tile) {
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    std::memcpy(to.get_address({0, row}), from.get_address({0, row}),
                tile.columns * to.column_stride);
  }
}

}  // namespace tilewise::cpu
