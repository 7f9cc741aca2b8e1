#include "engines/cuda/indexer.h"

#include <bit>
#include <cstdlib>
#include <cstring>

namespace tilewise::cuda {

Divisor make_divisor(std::int64_t value) {
  if (value > INT32_MAX) return {value, 0, 0};  // Only a kernel with 64-bit indices gets it.
  const auto divisor = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<unsigned>(std::bit_width(divisor - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - divisor;
  return {value, static_cast<unsigned>((excess << 32) / divisor + 1), shift};
}

bool has_wide_offsets(const detail::Layout& layout) {
  for (int i = 0; i < layout.operands; ++i) {
    std::int64_t span = 0;
    for (int dim = 0; dim < layout.rank; ++dim) {
      span += (layout.dims[dim].extent - 1) * std::abs(layout.dims[dim].strides[i]);
    }
    if (span > INT32_MAX * layout.sizes[i]) return true;
  }
  return false;
}

IndexerArgument::IndexerArgument(const detail::Layout& layout, int lane_count) {
  const int rank = std::max(layout.rank, 2);
  std::int64_t* word = words_.data();
  *word++ = rank;
  for (int i = 0; i < layout.operands; ++i) {
    *word++ = reinterpret_cast<std::int64_t>(layout.origins[i]);
  }
  for (int dim = 0; dim < rank; ++dim) {
    const bool is_padding = dim >= layout.rank;
    const int step = dim == 0 ? lane_count : 1;
    const Divisor extent = make_divisor(is_padding ? 1 : layout.dims[dim].extent / step);
    std::memcpy(word, &extent, sizeof extent);
    word += sizeof extent / sizeof(std::int64_t);
    for (int i = 0; i < layout.operands; ++i) {
      *word++ = is_padding ? 0 : layout.dims[dim].strides[i] / layout.sizes[i] * step;
    }
  }
  word_count_ = word - words_.data();
}

ColumnArguments::ColumnArguments(detail::Tensors tensors) : indexer(detail::Layout(tensors, 1), 1) {
  for (std::size_t i = 0; i < tensors.size(); ++i) row_strides[i] = tensors[i]->strides()[0];
}

}  // namespace tilewise::cuda
