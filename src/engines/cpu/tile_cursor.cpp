#include "engines/cpu/tile_cursor.h"

namespace tilewise::cpu {
namespace {

using detail::Layout;

constexpr std::int64_t kMinTileElements = 256;

/// The outer dimension along which some operand is denser than along the innermost, or else 0.
int find_transposed_dimension(const Layout& layout, OperandSet random_operands) {
  for (int i = 0; i < layout.operands; ++i) {
    if (random_operands[i]) continue;
    int densest = 0;
    for (int dim = 1; dim < layout.rank; ++dim) {
      const std::int64_t stride = std::abs(layout.dims[dim].strides[i]);
      if (stride != 0 && stride < std::abs(layout.dims[densest].strides[i])) densest = dim;
    }
    if (densest != 0) return densest;
  }
  return 0;
}

int find_long_dimension(const Layout& layout) {
  const auto& dims = layout.dims;
  int row_dim = 1;
  for (int dim = 2; dim < layout.rank; ++dim) {
    if (dims[0].extent * dims[row_dim].extent >= kMinTileElements) break;
    if (dims[dim].extent > dims[row_dim].extent) row_dim = dim;
  }
  return row_dim;
}

}  // namespace

bool select_row_dimension(Layout& layout, OperandSet random_operands) {
  auto& dims = layout.dims;
  if (layout.rank == 1) {
    dims[layout.rank++].extent = 1;
    std::fill_n(dims[1].strides.begin(), layout.operands, 0);
    return false;
  }
  const int transposed_dim = find_transposed_dimension(layout, random_operands);
  const int row_dim = transposed_dim != 0 ? transposed_dim : find_long_dimension(layout);
  for (int dim = row_dim; dim > 1; --dim) {
    std::swap(dims[dim].extent, dims[dim - 1].extent);
    std::swap_ranges(dims[dim].strides.begin(), dims[dim].strides.begin() + layout.operands,
                     dims[dim - 1].strides.begin());
  }
  return transposed_dim != 0;
}

}  // namespace tilewise::cpu
