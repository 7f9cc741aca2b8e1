// The skeleton for sparse calls. The one operand in kInputMask has a row for each index.
//
// After the sort, each row's inputs are a run. A run is summed in chunks of kChunkLength from its
// own start, so a result does not depend on other rows. The sorted keys are also divided into
// windows of kChunkLength. At most one chunk that is not its run's first starts in each window,
// and that chunk's sum is stored under the window's index.
#pragma once

#include "kernels/cuda/column.h"

namespace tilewise::cuda {

inline constexpr int kSummedOperand = [] {
  int operand = 0;
  while (!contains(kInputMask, operand)) ++operand;
  return operand;
}();

/// How many keys from `first` on equal it, in the direction of `step`, up to `limit`.
TILEWISE_DEVICE Index measure_run(const Index* first, int step, Index limit) {
  const Index row = *first;
  Index length = 1;
  while (length < limit) {  // Doubles at first, since most runs are short, and then bisects.
    const Index half = (limit - length + 1) / 2;
    const Index probe = length + (length < half ? length : half);
    if (first[step * (probe - 1)] == row) {
      length = probe;
    } else {
      limit = probe - 1;
    }
  }
  return length;
}

/// Of the `length` sorted keys from `first` on.
TILEWISE_DEVICE V sum_chunk(const SparseArguments& sparse, const Column& column, Index first,
                            int length) {
  V sum = -0.0f;
#pragma unroll 8
  for (int i = 0; i < length; ++i) sum += column.load(kSummedOperand, sparse.positions[first + i]);
  return sum;
}

TILEWISE_DEVICE V& get_chunk_sum(const SparseArguments& sparse, const Column& column,
                                 Int64 window) {
  return static_cast<V*>(sparse.chunk_sums)[window * sparse.row_size.value + column.index];
}

/// A thread for each index. An invalid one is reported, and its key is 0.
TILEWISE_KERNEL void tilewise_make_keys(TILEWISE_PARAMETER(KeyArguments) arguments) {
  const Index position = get_thread_index();
  if (position >= arguments.index_count) return;
  const Int64 offset = position * arguments.index_stride;
  const Int64 row = arguments.has_int64_indices
                        ? static_cast<const Int64*>(arguments.indices)[offset]
                        : static_cast<const int*>(arguments.indices)[offset];
  const bool is_valid = row >= 0 && row < arguments.row_count;
  if (!is_valid) atomicMin(arguments.first_invalid_position, static_cast<UInt64>(position));
  static_cast<Index*>(arguments.keys)[position] = is_valid ? static_cast<Index>(row) : 0;
}

/// A thread for each column of each window.
TILEWISE_KERNEL void tilewise_sum_chunks(TILEWISE_PARAMETER(SparseArguments) sparse,
                                         TILEWISE_PARAMETER(RowStrides) row_strides,
                                         TILEWISE_PARAMETER(Indexer) indexer) {
  const auto* const rows = static_cast<const Index*>(sparse.rows);
  const Index window = divide(get_thread_index(), sparse.row_size);
  const Int64 window_start = Int64{window} * kChunkLength;
  if (window_start >= sparse.index_count) return;
  const Index preceding_count = measure_run(rows + window_start, -1, window_start + 1) - 1;
  if (preceding_count == 0) return;
  const Index first = window_start + (-preceding_count & (kChunkLength - 1));
  if (first >= sparse.index_count || rows[first] != rows[window_start]) return;

  const Index remaining = sparse.index_count - first;
  const int length =
      measure_run(rows + first, 1, remaining < kChunkLength ? remaining : kChunkLength);
  const Column column(row_strides, indexer, get_thread_index() - window * sparse.row_size.value);
  get_chunk_sum(sparse, column, window) = sum_chunk(sparse, column, first, length);
}

/// A thread for each column of each key. Those of a run's first key update the row.
TILEWISE_KERNEL void tilewise_sparse(TILEWISE_PARAMETER(Scalars) scalars,
                                     TILEWISE_PARAMETER(SparseArguments) sparse,
                                     TILEWISE_PARAMETER(RowStrides) row_strides,
                                     TILEWISE_PARAMETER(Indexer) indexer) {
  const auto* const rows = static_cast<const Index*>(sparse.rows);
  const Index first = divide(get_thread_index(), sparse.row_size);
  if (first >= sparse.index_count || (first > 0 && rows[first - 1] == rows[first])) return;
  const Index row = rows[first];
  const Column column(row_strides, indexer, get_thread_index() - first * sparse.row_size.value);

  Element element;
#pragma unroll
  for (int k = 0; k < kOperandCount; ++k) {
    if (contains(kReadMask & ~kInputMask, k)) element.values[k] = column.load(k, row);
  }
  const Index length = measure_run(rows + first, 1, sparse.index_count - first);
  const Index chunk_count = (length + kChunkLength - 1) / kChunkLength;
  V sum = sum_chunk(sparse, column, first, length < kChunkLength ? length : kChunkLength);
#pragma unroll 8
  for (Index chunk = 1; chunk < chunk_count; ++chunk) {
    sum += get_chunk_sum(sparse, column, first / kChunkLength + chunk);
  }
  element.values[kSummedOperand] = sum;

  compute(element, scalars);
#pragma unroll
  for (int k = 0; k < kOperandCount; ++k) {
    if (contains(kWrittenMask, k)) column.store(k, row, element.values[k]);
  }
}

}  // namespace tilewise::cuda
