// The skeleton for up to kCapacity calls on consecutive elements, which share their scalars.
#pragma once

#include "kernels/cuda/block.h"
#include "kernels/cuda/table.h"

namespace tilewise::cuda {

struct TensorTable {
  struct {
    Int64 first_block;
    Int64 count;
    Pointers pointers;
  } entries[kCapacity];
};

TILEWISE_KERNEL void tilewise_multi_tensor(TILEWISE_PARAMETER(Scalars) scalars,
                                           TILEWISE_PARAMETER(TensorTable) table, int entry_count) {
  const auto& entry = find_table_entry(table.entries, entry_count);
  run_block(entry.pointers, entry.count, blockIdx.x - entry.first_block, scalars);
}

}  // namespace tilewise::cuda
