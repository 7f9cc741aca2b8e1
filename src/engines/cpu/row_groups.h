// Grouping the occurrences of each row in a sparse call's indices.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <numeric>
#include <span>

#include "call/indices.h"
#include "engines/cpu/threads.h"

namespace tilewise::cpu {

/// A narrow Index halves the memory that sorting moves.
template <class Index>
struct Occurrence {
  Index row;
  Index position;  // In the indices.
};

/// Whether an Occurrence<std::uint32_t> can hold every row and position.
inline bool fits_narrow_index(const TensorView& indices, std::int64_t row_count) {
  return std::max(row_count, indices.size()) <= UINT32_MAX;
}

/// Divides the rows into partitions, which threads can then sort and update independently.
template <class Index>
class RowGroups {
  using Item = Occurrence<Index>;

 public:
  RowGroups(const TensorView& indices, std::int64_t rows, int partition_count)
      : indices_(indices),
        row_bits_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(rows - 1) | 1))),
        partition_count_(partition_count),
        memory_(std::make_unique_for_overwrite<Item[]>(2 * (indices.size() + partition_count))) {}

  /// A partition's occurrences by row, then by position. Call it once for each partition. It does
  /// not allocate.
  std::span<const Item> sort(int partition) {
    // Each thread reads all the indices, which is faster than waiting for one to divide them.
    const std::size_t count = count_occurrences(partition);
    Item* const own = memory_.get() + used_count_.fetch_add(2 * (count + 1));
    Item* next = own;
    detail::for_each_index(indices_, [&](std::int64_t position, std::int64_t row) {
      *next = {static_cast<Index>(row), static_cast<Index>(position)};
      next += is_in_partition(partition, row);  // A branch could not be predicted.
    });
    return sort({own, count}, {own + count + 1, count});
  }

 private:
  static constexpr int kMaxDigitBits = 12;
  static constexpr std::size_t kMaxComparisonSortSize = 48;

  /// Hashed, because the popular rows are often the first ones. Neighbours stay together, so that
  /// threads seldom write to one cache line.
  bool is_in_partition(int partition, std::int64_t row) const {
    const std::uint32_t hash = static_cast<std::uint32_t>(row >> 5) * 0x9e3779b9U;
    return static_cast<int>(std::uint64_t{hash} * partition_count_ >> 32) == partition;
  }

  std::size_t count_occurrences(int partition) const {
    if (partition_count_ == 1) return indices_.size();
    std::size_t count = 0;
    detail::for_each_index(
        indices_, [&](auto, std::int64_t row) { count += is_in_partition(partition, row); });
    return count;
  }

  std::span<const Item> sort(std::span<Item> items, std::span<Item> spare) const {
    if (items.size() <= kMaxComparisonSortSize) {
      std::sort(items.begin(), items.end(), [](Item a, Item b) {
        return a.row != b.row ? a.row < b.row : a.position < b.position;
      });
      return items;
    }
    // A radix sort is stable and linear. Digits are no wider than the occurrences can fill.
    const int widest = std::min(kMaxDigitBits, static_cast<int>(std::bit_width(items.size())));
    const std::int64_t digit_bits = ceil_div(row_bits_, ceil_div(row_bits_, widest));
    const Index digits = Index{1} << digit_bits;
    std::array<Index, 1 << kMaxDigitBits> starts;
    for (std::int64_t shift = 0; shift < row_bits_; shift += digit_bits) {
      const auto digit = [=](Item item) { return item.row >> shift & (digits - 1); };
      std::fill_n(starts.begin(), digits, 0);
      for (const Item item : items) ++starts[digit(item)];
      std::exclusive_scan(starts.begin(), starts.begin() + digits, starts.begin(), Index{0});
      for (const Item item : items) spare[starts[digit(item)]++] = item;
      std::swap(items, spare);
    }
    return items;
  }

  const TensorView& indices_;
  int row_bits_;
  int partition_count_;
  std::unique_ptr<Item[]> memory_;  // For each partition, its items and the sort's scratch.
  std::atomic<std::size_t> used_count_ = 0;
};

}  // namespace tilewise::cpu
