// The skeleton for any strides. It indexes vectors of kLaneCount elements, so broadcast and sliced
// rows keep wide accesses and cost one division a vector. The operands in kInputMask have one value
// for a whole row.
#pragma once

#include "kernels/cuda/indexer.h"

namespace tilewise::cuda {

TILEWISE_KERNEL void tilewise_strided(TILEWISE_PARAMETER(Argument<Scalars>) scalars,
                                      TILEWISE_PARAMETER(Argument<Indexer>) layout,
                                      Int64 vector_count) {
  const Indexer& indexer = layout.get();
  constexpr int kVectorCount = kElementCount / kLaneCount;
  const auto count = static_cast<Index>(vector_count);
  const Index first = static_cast<Index>(blockIdx.x) * kThreadCount * kVectorCount + threadIdx.x;
  if (first >= count) return;

  // Past the end, a thread reads its first vector again, which needs no branch.
  Index indices[kVectorCount];
#pragma unroll
  for (int v = 0; v < kVectorCount; ++v) {
    indices[v] = first + v * kThreadCount < count ? first + v * kThreadCount : first;
  }
  Offsets offsets[kVectorCount];
  indexer.compute_offsets(indices, offsets);

  Element elements[kVectorCount][kLaneCount];
#pragma unroll
  for (int k = 0; k < kOperandCount; ++k) {
    if (!contains(kReadMask, k)) continue;
#pragma unroll
    for (int v = 0; v < kVectorCount; ++v) {
      load_lanes(k, indexer.origins.data[k], offsets[v].of[k], elements[v]);
    }
  }

#pragma unroll
  for (int v = 0; v < kVectorCount; ++v) {
#pragma unroll
    for (int i = 0; i < kLaneCount; ++i) compute(elements[v][i], scalars.get());
  }

#pragma unroll
  for (int v = 0; v < kVectorCount; ++v) {
    if (first + v * kThreadCount >= count) continue;
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      if (!contains(kWrittenMask, k)) continue;
      store_vector<kLaneCount>(k, indexer.origins.data[k], offsets[v].of[k], elements[v]);
    }
  }
}

}  // namespace tilewise::cuda
