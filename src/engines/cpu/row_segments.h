// Moving the indexed rows of a table to and from dense memory, one segment of the rows at a time.
#pragma once

#include "call/layout.h"
#include "engines/cpu/copy.h"
#include "engines/cpu/random.h"
#include "engines/cpu/row_groups.h"

namespace tilewise::cpu {

using UnitWidth = std::integral_constant<std::int64_t, 1>;

/// The same few consecutive elements of every row of a tensor. Strides are in bytes. Width is
/// int64_t, or UnitWidth for a linear model's tables, which would spend most of their time on
/// loops.
template <class Width>
struct RowSegment {
  std::byte* origin;
  std::int64_t row_stride;
  std::int64_t stride;
  Width width;
  DType dtype;

  std::byte* get_row(std::int64_t index) const { return origin + index * row_stride; }

  // Unless it is inlined, GCC drops the call as one that has no effect.
  [[gnu::always_inline]] void prefetch_row(std::int64_t index) const {
    constexpr std::int64_t kCacheLine = 64;
    constexpr std::int64_t kMaxBytes = 4 * kCacheLine;  // The processor follows a longer row.
    const std::int64_t bytes = std::min((width - 1) * stride, kMaxBytes);
    for (std::int64_t offset = 0; offset < bytes; offset += kCacheLine) {
      __builtin_prefetch(get_row(index) + offset);
    }
    __builtin_prefetch(get_row(index) + bytes);
  }
};

/// The rows of tensors whose shapes differ only in the first extent. They must not be empty.
class RowLayout {
 public:
  explicit RowLayout(detail::Tensors tensors) : tensors_(tensors), layout_(tensors, 1) {}

  /// The width of the widest segment, which has no gaps if the last tensor is contiguous.
  std::int64_t get_width() const { return layout_.dims[0].extent; }

  /// Calls visit(get_segment) for each segment, where get_segment(operand) gives a RowSegment.
  template <class Visit>
  void for_each_segment(std::int64_t max_width, Visit visit) const {
    visit_dimension(layout_.rank - 1, layout_.origins, max_width, visit);
  }

 private:
  using Origins = detail::PerOperand<std::byte*>;

  template <class Visit>
  void visit_dimension(int dim, const Origins& origins, std::int64_t max_width,
                       Visit& visit) const {
    const detail::Layout::Dimension& dimension = layout_.dims[dim];
    for (std::int64_t offset = 0; offset < dimension.extent; offset += dim == 0 ? max_width : 1) {
      Origins addresses;
      for (int i = 0; i < layout_.operands; ++i) {
        addresses[i] = origins[i] + offset * dimension.strides[i];
      }
      if (dim > 0) {
        visit_dimension(dim - 1, addresses, max_width, visit);
      } else if (dimension.extent == 1) {
        visit([&](int i) { return make_segment(i, addresses[i], UnitWidth()); });
      } else {
        const std::int64_t width = std::min(max_width, dimension.extent - offset);
        visit([&](int i) { return make_segment(i, addresses[i], width); });
      }
    }
  }

  template <class Width>
  RowSegment<Width> make_segment(int operand, std::byte* origin, Width width) const {
    const TensorView& tensor = *tensors_[operand];
    const bool has_rows = tensor.shape()[0] > 1;  // Or else its stride may be anything.
    return {origin, has_rows ? tensor.strides()[0] * layout_.sizes[operand] : 0,
            layout_.dims[0].strides[operand], width, tensor.dtype()};
  }

  detail::Tensors tensors_;
  detail::Layout layout_;
};

/// Calls visit(size) with the size of a floating dtype as a constant.
template <class Visit>
void visit_element_size(DType dtype, Visit visit) {
  if (dtype == DType::float32) return visit(std::integral_constant<std::int64_t, 4>());
  if (dtype == DType::float64) return visit(std::integral_constant<std::int64_t, 8>());
  return visit(std::integral_constant<std::int64_t, 2>());
}

// Below, the segments of `dense` and `sums` have no gaps.

/// dense[i] = table[rows[i]]. They have one dtype, unless `table` is of kRandomDType. It
/// prefetches one of `next_rows` for each row that it copies.
template <class Width>
void gather_segment(RowSegment<Width> table, std::span<const std::int64_t> rows,
                    RowSegment<Width> dense, std::span<const std::int64_t> next_rows = {}) {
  if (table.dtype == ir::kRandomDType) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      generate_uniform({dense.get_row(i), dense.stride, 0}, dense.dtype,
                       {table.get_row(rows[i]), table.stride, 0}, {table.width, 1});
    }
    return;
  }
  visit_element_size(table.dtype, [=]<class Size>(Size) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (i < next_rows.size()) table.prefetch_row(next_rows[i]);
      copy_run<Size::value>(dense.get_row(i), Size::value, table.get_row(rows[i]), table.stride,
                            table.width);
    }
  });
}

/// table[rows[i]] = dense[i]
template <class Width>
void scatter_segment(RowSegment<Width> table, std::span<const std::int64_t> rows,
                     RowSegment<Width> dense) {
  visit_element_size(table.dtype, [=]<class Size>(Size) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      copy_run<Size::value>(table.get_row(rows[i]), table.stride, dense.get_row(i), Size::value,
                            table.width);
    }
  });
}

/// kIsPacked says that `values` has no gaps, which lets the compiler vectorize.
template <class Sum, class T, bool kIsPacked, class Width, class Index>
void sum_occurrences(RowSegment<Width> values, std::span<const Occurrence<Index>> occurrences,
                     std::size_t count, RowSegment<Width> sums) {
  constexpr std::size_t kLookahead = 24;
  const std::int64_t stride = kIsPacked ? 1 : values.stride / std::int64_t{sizeof(T)};
  std::int64_t distinct_index = -1;
  for (std::size_t i = 0; i < count; ++i) {
    values.prefetch_row(occurrences[std::min(i + kLookahead, occurrences.size() - 1)].position);
    const bool is_first = i == 0 || occurrences[i].row != occurrences[i - 1].row;
    distinct_index += is_first;
    Sum* const row_sums = reinterpret_cast<Sum*>(sums.get_row(distinct_index));
    const std::byte* const row = values.get_row(occurrences[i].position);
    const auto load = [&](std::int64_t k) -> Sum {
      return detail::load_unaligned<T>(row, k * stride);
    };
    if (is_first) {
      for (std::int64_t k = 0; k < values.width; ++k) row_sums[k] = load(k);
    } else {
      for (std::int64_t k = 0; k < values.width; ++k) row_sums[k] += load(k);
    }
  }
}

/// sums[i] is the sum of `values` over the occurrences of the i-th distinct row, in their order.
/// It adds the first `count` occurrences, and prefetches for later ones.
template <class Width, class Index>
void sum_segment(RowSegment<Width> values, std::span<const Occurrence<Index>> occurrences,
                 std::size_t count, RowSegment<Width> sums) {
  const auto sum_from = [&]<class T>(T) {
    if (sums.dtype == DType::float64) return &sum_occurrences<double, T, false, Width, Index>;
    if (values.stride != sizeof(T)) return &sum_occurrences<float, T, false, Width, Index>;
    return &sum_occurrences<float, T, true, Width, Index>;
  };
  const auto sum = values.dtype == DType::float32    ? sum_from(float())
                   : values.dtype == DType::float16  ? sum_from(float16())
                   : values.dtype == DType::bfloat16 ? sum_from(bfloat16())
                                                     : sum_from(double());
  sum(values, occurrences, count, sums);
}

}  // namespace tilewise::cpu
