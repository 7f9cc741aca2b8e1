// One sparse call's state between the check of its indices and its launch.
#pragma once

#include "engines/cuda/launcher.h"

namespace tilewise::cuda {

/// kernels/cuda/sparse.h describes the method.
class SparseUpdate {
 public:
  /// Every index of `request` must be less than `row_count`.
  SparseUpdate(const detail::OperatorCall& request, std::int64_t row_count);

  /// For updates on one stream, which it synchronizes. Throws IndexError if an index is out of
  /// range.
  static void check_and_sort(std::span<SparseUpdate* const> updates);

  /// Replaces each sorted index with its rank among the distinct ones. Writes those to the int64
  /// `rows`, and returns their number. It synchronizes.
  std::int64_t renumber_rows(std::byte* rows);

  void run() const;

  const detail::OperatorCall& call;
  Launcher launcher;

 private:
  /// Enqueues the check of the indices, which lowers *first_invalid_position, and their sort.
  void enqueue_sort(UInt64* first_invalid_position);

  void copy_to_host(void* destination, const std::byte* source, std::size_t bytes) const;
  [[noreturn]] void throw_index_error(std::int64_t position) const;
  std::int64_t count_windows() const { return count_blocks(index_count_, kChunkLength); }
  DType get_key_dtype() const { return variant_.has_wide_index ? DType::int64 : DType::int32; }

  std::int64_t index_count_;
  std::int64_t row_count_;
  std::int64_t row_size_;
  Variant variant_;
  const Kernel* kernel_;
  std::vector<ir::Word> scalars_;
  SortedKeys sorted_{};
  std::byte* chunk_sums_ = nullptr;
};

}  // namespace tilewise::cuda
