// The host's side of kernels/cuda/indexer.h.
#pragma once

#include "call/layout.h"
#include "kernels/cuda/arguments.h"

namespace tilewise::cuda {

/// Counts below this leave room in a 32-bit index for the threads of a last block.
inline constexpr std::int64_t kMaxNarrowCount = INT32_MAX - (1 << 16);

Divisor make_divisor(std::int64_t value);

/// Whether an element's offset from its operand's origin may not fit in 32 bits.
bool has_wide_offsets(const detail::Layout& layout);

/// The bytes of the kernel's Indexer, whose size depends on the number of operands.
class IndexerArgument {
 public:
  /// An index counts vectors of `lane_count` elements, which must divide the innermost extent.
  IndexerArgument(const detail::Layout& layout, int lane_count);

  const void* get_data() const { return words_.data(); }

  /// Those that the layout's dimensions fill.
  std::span<const std::byte> get_bytes() const {
    return std::as_bytes(std::span(words_).first(word_count_));
  }

 private:
  std::array<std::int64_t, 1 + kMaxOperands + kMaxRank*(2 + kMaxOperands)> words_;
  std::size_t word_count_;
};

/// What kernels/cuda/column.h needs, for tensors that differ only in their number of rows.
struct ColumnArguments {
  explicit ColumnArguments(detail::Tensors tensors);

  IndexerArgument indexer;
  detail::PerOperand<std::int64_t> row_strides{};
};

}  // namespace tilewise::cuda
