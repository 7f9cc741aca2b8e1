// The skeleton that sums the squares of tensors that have operand 0's dtype. Each block writes one
// partial sum, and tilewise_combine adds those. No order depends on scheduling or on alignment.
#pragma once

#include "kernels/cuda/table.h"
#include "kernels/cuda/team.h"

namespace tilewise::cuda {

/// Of kLaneCount elements. It uses V where that neither overflows nor underflows, since float64 is
/// slow on consumer GPUs.
TILEWISE_DEVICE double sum_vector_squares(const Element* elements) {
  V sum = 0;
#pragma unroll
  for (int i = 0; i < kLaneCount; ++i) {
    sum = mul_add(elements[i].values[0], elements[i].values[0], sum);
  }
  if (sum >= 0x1p-100f && sum < get_infinity()) return sum;

  double wide_sum = 0;
#pragma unroll
  for (int i = 0; i < kLaneCount; ++i) {
    const double value = elements[i].values[0];
    wide_sum += value * value;
  }
  return wide_sum;
}

/// Every thread of a block of kThreadCount calls it.
TILEWISE_DEVICE void store_block_sum(double sum, double* partials) {
  sum = reduce_team(false, sum, kThreadCount, threadIdx.x);
  if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

/// For tensors with no gaps. A block has `block_size` elements, a multiple of kSquaresChunkSize.
TILEWISE_WIDE_KERNEL void tilewise_sum_squares(TILEWISE_PARAMETER(SquaresTable) table,
                                               Int64 block_size, double* partials) {
  constexpr int kVectorStride = kThreadCount * kLaneCount;
  constexpr int kVectorCount = kSquaresChunkSize / kVectorStride;
  const auto& entry = find_table_entry(table.entries, table.entry_count);
  const Int64 begin = (blockIdx.x - entry.first_block) * block_size;
  const Int64 end = begin + block_size < entry.count ? begin + block_size : entry.count;
  char* const data = static_cast<char*>(entry.data);

  double sum = 0;
#pragma unroll 1
  for (Int64 chunk = begin; chunk < end; chunk += kSquaresChunkSize) {
    const Int64 first = chunk + threadIdx.x * kLaneCount;
    Element elements[kVectorCount][kLaneCount];
    if (is_vector_aligned(0, data) && chunk + kSquaresChunkSize <= end) {
#pragma unroll
      for (int v = 0; v < kVectorCount; ++v) {
        load_vector<kLaneCount>(0, data, first + v * kVectorStride, elements[v]);
      }
    } else {
#pragma unroll
      for (int v = 0; v < kVectorCount; ++v) {
#pragma unroll
        for (int i = 0; i < kLaneCount; ++i) {
          const Int64 index = first + v * kVectorStride + i;
          elements[v][i].values[0] = index < end ? load_element(0, data, index) : 0;
        }
      }
    }
#pragma unroll
    for (int v = 0; v < kVectorCount; ++v) sum += sum_vector_squares(elements[v]);
  }
  store_block_sum(sum, partials);
}

/// For one tensor of any strides.
TILEWISE_WIDE_KERNEL void tilewise_sum_strided_squares(TILEWISE_PARAMETER(Indexer) indexer,
                                                       Int64 count, Int64 block_size,
                                                       double* partials) {
  const Int64 begin = blockIdx.x * block_size;
  const Int64 end = begin + block_size < count ? begin + block_size : count;
  double sum = 0;
  for (Int64 index = begin + threadIdx.x; index < end; index += kThreadCount) {
    Index indices[] = {index};
    Offsets offsets[1];
    indexer.compute_offsets(indices, offsets);
    const double value = load_element(0, indexer.origins.data[0], offsets[0].of[0]);
    sum += value * value;
  }
  store_block_sum(sum, partials);
}

/// One block of kMaxThreadCount threads.
TILEWISE_WIDE_KERNEL void tilewise_combine(const double* partials, Int64 count, double* result) {
  double sum = 0;
#pragma unroll 8
  for (Int64 i = threadIdx.x; i < count; i += kMaxThreadCount) sum += partials[i];
  sum = reduce_team(false, sum, kMaxThreadCount, threadIdx.x);
  if (threadIdx.x == 0) *result = sum;
}

}  // namespace tilewise::cuda
