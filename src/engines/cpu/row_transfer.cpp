// The parts of a sparse update, for a formula that must run on dense copies of the rows.
#include "engines/cpu/engine.h"
#include "engines/cpu/row_segments.h"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t kTransferAccessesPerRow = 16;

int choose_transfer_thread_count(const TensorView& dense) {
  return choose_thread_count(2 * dense.size() + kTransferAccessesPerRow * dense.shape()[0]);
}

template <class Width>
RowSegment<Width> skip_rows(RowSegment<Width> segment, std::int64_t row_count) {
  segment.origin = segment.get_row(row_count);
  return segment;
}

/// Calls transfer(table_segment, rows, dense_segment) on slices of the rows.
template <class Transfer>
void transfer_rows(const TensorView& table, const TensorView& rows, const TensorView& dense,
                   Transfer transfer) {
  if (dense.size() == 0) return;
  const std::array tensors{&table, &dense};
  const RowLayout layout(tensors);
  const auto* const indices = reinterpret_cast<const std::int64_t*>(rows.data());
  const auto run_slice = [&](std::int64_t begin, std::int64_t end) {
    layout.for_each_segment(layout.get_width(), [&](auto get_segment) {
      transfer(get_segment(0), std::span(indices + begin, indices + end),
               skip_rows(get_segment(1), begin));
    });
  };
  run_in_slices(choose_transfer_thread_count(dense), rows.size(), run_slice);
}

template <class Index>
std::int64_t coalesce_with_index(const TensorView& values, const TensorView& indices,
                                 std::int64_t row_count, const TensorView& sums,
                                 std::int64_t* rows) {
  using Item = Occurrence<Index>;
  RowGroups<Index> groups(indices, row_count, 1);
  const std::span<const Item> sorted = groups.sort(0);
  std::int64_t* last_row = rows;
  *last_row = sorted[0].row;
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    last_row += sorted[i].row != sorted[i - 1].row;
    *last_row = sorted[i].row;
  }
  const std::int64_t distinct_count = last_row - rows + 1;
  if (values.size() == 0) return distinct_count;

  const std::array tensors{&values, &sums};
  const RowLayout layout(tensors);
  const auto find_row_start = [&](std::int64_t i) {
    if (i == std::ssize(sorted)) return sorted.end();
    return std::ranges::lower_bound(sorted, sorted[i].row, {}, &Item::row);
  };
  const auto run_slice = [&](std::int64_t begin, std::int64_t end) {
    const std::span<const Item> slice(find_row_start(begin), find_row_start(end));
    if (slice.empty()) return;
    const std::int64_t first_sum = std::lower_bound(rows, last_row, slice[0].row) - rows;
    layout.for_each_segment(layout.get_width(), [&](auto get_segment) {
      sum_segment(get_segment(0), slice, slice.size(), skip_rows(get_segment(1), first_sum));
    });
  };
  run_in_slices(choose_transfer_thread_count(values), std::ssize(sorted), run_slice);
  return distinct_count;
}

}  // namespace

std::int64_t coalesce_rows(const TensorView& values, const TensorView& indices,
                           std::int64_t row_count, const TensorView& sums, const TensorView& rows) {
  if (indices.size() == 0) return 0;
  const auto coalesce = fits_narrow_index(indices, row_count) ? coalesce_with_index<std::uint32_t>
                                                              : coalesce_with_index<std::int64_t>;
  return coalesce(values, indices, row_count, sums, reinterpret_cast<std::int64_t*>(rows.data()));
}

void gather_rows(const TensorView& table, const TensorView& rows, const TensorView& dense) {
  transfer_rows(table, rows, dense, [](auto... arguments) { gather_segment(arguments...); });
}

void scatter_rows(const TensorView& table, const TensorView& rows, const TensorView& dense) {
  transfer_rows(table, rows, dense, [](auto... arguments) { scatter_segment(arguments...); });
}

}  // namespace tilewise::cpu
