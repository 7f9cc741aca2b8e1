// The skeleton that gathers or scatters rows, from operand 0 to operand 1. `rows` indexes the
// operand in kInputMask, and the other has one row for each index.
#pragma once

#include "kernels/cuda/column.h"

namespace tilewise::cuda {

/// A thread for each column of each index.
TILEWISE_KERNEL void tilewise_row_copy(const Int64* rows, Int64 index_count,
                                       TILEWISE_PARAMETER(Divisor) row_size,
                                       TILEWISE_PARAMETER(RowStrides) row_strides,
                                       TILEWISE_PARAMETER(Indexer) indexer) {
  const Index position = divide(get_thread_index(), row_size);
  if (position >= index_count) return;
  const Column column(row_strides, indexer, get_thread_index() - position * row_size.value);
  const auto get_row = [&](int operand) -> Int64 {
    return contains(kInputMask, operand) ? rows[position] : position;
  };
  column.store(1, get_row(1), column.load(0, get_row(0)));
}

}  // namespace tilewise::cuda
