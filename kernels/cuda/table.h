// The tensors that share a launch.
#pragma once

#include "kernels/cuda/intrinsics.h"

namespace tilewise::cuda {

/// This block's entry, among those whose `first_block` increases from 0.
template <class Entry>
TILEWISE_DEVICE const Entry& find_table_entry(const Entry* entries, int entry_count) {
  int low = 0;
  for (int high = entry_count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (static_cast<unsigned>(entries[middle].first_block) <= blockIdx.x) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return entries[low];
}

}  // namespace tilewise::cuda
