// A sparse call's work on one thread. It takes distinct rows in batches, and prefetches the next
// batch as it reads the current one.
#pragma once

#include "engines/cpu/job.h"
#include "engines/cpu/row_segments.h"
#include "engines/cpu/staging_buffer.h"

namespace tilewise::cpu {

/// Consecutive distinct rows of sorted occurrences.
class RowBatch {
 public:
  static constexpr std::int64_t kMaxRowCount = 128;

  /// Takes all the occurrences of up to `max_row_count` first rows.
  template <class Index>
  void assign(std::span<const Occurrence<Index>> sorted, std::size_t max_row_count) {
    std::size_t row_count = 0;
    std::size_t i = 0;
    for (std::int64_t previous = -1; i < sorted.size(); previous = sorted[i++].row) {
      const bool is_new = sorted[i].row != previous;
      if (row_count + is_new > max_row_count) break;
      rows_[row_count] = sorted[i].row;  // A branch could not be predicted.
      row_count += is_new;
    }
    row_count_ = row_count;
    occurrence_count_ = i;
  }

  std::span<const std::int64_t> get_rows() const { return {rows_.data(), row_count_}; }
  std::size_t get_occurrence_count() const { return occurrence_count_; }

 private:
  std::array<std::int64_t, kMaxRowCount + 1> rows_;
  std::size_t row_count_ = 0;
  std::size_t occurrence_count_ = 0;
};

/// Updates one RowSegment of each operand, which must fit the staging buffer.
template <class Segment, class Index>
class SegmentUpdate {
  using Rows = std::span<const std::int64_t>;

 public:
  template <class GetSegment>
  SegmentUpdate(const Job& job, std::size_t summed_operand, GetSegment get_segment)
      : job_(job), summed_operand_(summed_operand), staging_(std::ssize(job.operands)) {
    const auto width = get_segment(0).width;
    // Any other row would lose more by its padded tail than by staging.
    is_in_place_ = width % job.kernel.lane_count == 0 || width >= StagingBuffer::kMinCapacity;
    for (std::size_t i = 0; i < job.operands.size(); ++i) {
      const std::int64_t size = size_of(job.dtypes[i]);
      tensors_[i] = get_segment(i);
      buffers_[i] = {staging_.get_data(i), width * size, size, width, job.dtypes[i]};
      is_in_place_ = is_in_place_ && (!is_table(i) || tensors_[i].stride == size);
    }
  }

  void run(std::span<const Occurrence<Index>> sorted) const {
    const std::int64_t capacity = StagingBuffer::get_capacity(std::ssize(job_.operands));
    const std::int64_t max_row_count = std::min(RowBatch::kMaxRowCount, capacity / get_width());
    std::array<RowBatch, 2> batches;
    batches[0].assign(sorted, max_row_count);
    for (int parity = 0; !sorted.empty(); parity ^= 1) {
      const RowBatch& batch = batches[parity];
      RowBatch& next = batches[parity ^ 1];
      const std::size_t count = batch.get_occurrence_count();
      next.assign(sorted.subspan(count), max_row_count);
      sum_segment(tensors_[summed_operand_], sorted, count, buffers_[summed_operand_]);
      gather_inputs(batch.get_rows(), next.get_rows());
      is_in_place_ ? update_in_place(batch.get_rows(), next.get_rows())
                   : update_staged(batch.get_rows());
      sorted = sorted.subspan(count);
    }
  }

 private:
  std::int64_t get_width() const { return tensors_[0].width; }

  /// Whether the operand has the indexed rows in memory.
  bool is_table(std::size_t operand) const {
    return operand != summed_operand_ && tensors_[operand].dtype != ir::kRandomDType;
  }

  bool is_input_table(std::size_t operand) const {
    return is_table(operand) && is_read(job_.operands[operand].role);
  }

  bool is_staged(std::size_t operand) const { return !is_in_place_ || !is_table(operand); }

  void gather_inputs(Rows rows, Rows next_rows) const {
    for (std::size_t i = 0; i < job_.operands.size(); ++i) {
      if (i == summed_operand_ || !is_read(job_.operands[i].role) || !is_staged(i)) continue;
      gather_segment(tensors_[i], rows, buffers_[i], next_rows);
    }
  }

  void update_staged(Rows rows) const {
    detail::PerOperand<std::byte*> data;
    for (std::size_t i = 0; i < job_.operands.size(); ++i) data[i] = buffers_[i].origin;
    run_consecutive(job_, data.data(), std::ssize(rows) * get_width(), CachePolicy::cached);
    for (std::size_t i = 0; i < job_.operands.size(); ++i) {
      if (is_written(job_.operands[i].role)) scatter_segment(tensors_[i], rows, buffers_[i]);
    }
  }

  void update_in_place(Rows rows, Rows next_rows) const {
    // A prefetch stalls on a TLB miss. In this loop those misses overlap, as they cannot below.
    for (std::size_t i = 0; i < job_.operands.size(); ++i) {
      if (!is_input_table(i)) continue;
      for (const std::int64_t row : next_rows) __builtin_prefetch(tensors_[i].get_row(row));
    }
    detail::PerOperand<std::byte*> data;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      for (std::size_t i = 0; i < job_.operands.size(); ++i) {
        data[i] = is_table(i) ? tensors_[i].get_row(rows[k]) : buffers_[i].get_row(k);
        if (k < next_rows.size() && is_input_table(i)) tensors_[i].prefetch_row(next_rows[k]);
      }
      run_consecutive(job_, data.data(), get_width(), CachePolicy::cached);
    }
  }

  const Job& job_;
  std::size_t summed_operand_;
  bool is_in_place_;  // Whether the kernel takes each row of the tables where it is.
  detail::PerOperand<Segment> tensors_;
  detail::PerOperand<Segment> buffers_;
  StagingBuffer staging_;
};

}  // namespace tilewise::cpu
