// One block's share of consecutive elements.
#pragma once

#include "kernels/cuda/operations.h"

namespace tilewise::cuda {

/// The offset in its block of a thread's element `i`, if threads take kLanes at a time.
template <int kLanes>
TILEWISE_DEVICE int get_block_offset(int i) {
  return i * kThreadCount + static_cast<int>(threadIdx.x) * kLanes;
}

/// A last or misaligned block has accesses of one element, and shares the code of the formula. All
/// of a thread's loads precede its stores, which also makes it correct in place. An operand in
/// kInputMask has one value for the whole call.
TILEWISE_DEVICE void run_block(const Pointers& pointers, Int64 count, unsigned block,
                               const Scalars& scalars) {
  constexpr int kBlockSize = kThreadCount * kElementCount;
  const Int64 first = Int64{block} * kBlockSize;
  const int size = count - first < kBlockSize ? static_cast<int>(count - first) : kBlockSize;
  if (get_block_offset<1>(0) >= size) return;

  Element elements[kElementCount];
  char* data[kOperandCount];
  bool has_vectors = size == kBlockSize;
#pragma unroll
  for (int k = 0; k < kOperandCount; ++k) {
    if (!contains(kInputMask, k)) {
      data[k] = pointers.data[k] + first * get_element_size(k);
      has_vectors &= is_vector_aligned(k, data[k]);
    } else if (contains(kReadMask, k)) {
      load_broadcast<kElementCount>(k, pointers.data[k], 0, elements);
    }
  }

  if (has_vectors) {
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      if (!contains(kReadMask & ~kInputMask, k)) continue;
#pragma unroll
      for (int i = 0; i < kElementCount; i += kLaneCount) {
        load_vector<kLaneCount>(k, data[k], get_block_offset<kLaneCount>(i), elements + i);
      }
    }
  } else {
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      if (!contains(kReadMask & ~kInputMask, k)) continue;
#pragma unroll
      for (int i = 0; i < kElementCount; ++i) {
        // Past the end, a thread reads its first element again, which needs no branch.
        const int offset = get_block_offset<1>(get_block_offset<1>(i) < size ? i : 0);
        load_vector<1>(k, data[k], offset, elements + i);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kElementCount; ++i) compute(elements[i], scalars);

#pragma unroll
  for (int k = 0; k < kOperandCount; ++k) {
    if (!contains(kWrittenMask, k)) continue;
    if (has_vectors) {
#pragma unroll
      for (int i = 0; i < kElementCount; i += kLaneCount) {
        store_vector<kLaneCount>(k, data[k], get_block_offset<kLaneCount>(i), elements + i);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kElementCount; ++i) {
        const int offset = get_block_offset<1>(i);
        if (offset < size) store_vector<1>(k, data[k], offset, elements + i);
      }
    }
  }
}

}  // namespace tilewise::cuda
