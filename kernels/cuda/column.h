// One thread's column of every row, in the skeletons whose rows are chosen by indices.
#pragma once

#include "kernels/cuda/indexer.h"

namespace tilewise::cuda {

struct RowStrides {
  Int64 of[kOperandCount];
};

TILEWISE_DEVICE Index get_thread_index() {
  return static_cast<Index>(blockIdx.x) * kThreadCount + threadIdx.x;
}

struct Column {
  const RowStrides& row_strides;
  const Pointers& origins;
  Index index;
  Offsets offsets[1];

  /// `indexer` covers one row.
  TILEWISE_DEVICE Column(const RowStrides& strides, const Indexer& indexer, Index column)
      : row_strides(strides), origins(indexer.origins), index(column) {
    Index indices[] = {column};
    indexer.compute_offsets(indices, offsets);
  }

  TILEWISE_DEVICE Int64 get_offset(int operand, Int64 row) const {
    return row * row_strides.of[operand] + offsets[0].of[operand];
  }

  TILEWISE_DEVICE V load(int operand, Int64 row) const {
    return load_element(operand, origins.data[operand], get_offset(operand, row));
  }

  TILEWISE_DEVICE void store(int operand, Int64 row, V value) const {
    store_element(operand, origins.data[operand], get_offset(operand, row), value);
  }
};

}  // namespace tilewise::cuda
