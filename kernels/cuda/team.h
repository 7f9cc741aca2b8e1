// A team: the consecutive threads that share a row, and their sums and maxima.
//
// A thread combines the elements that it holds at once pairwise, in V. Every longer sum is in
// float64, so the error does not grow with the length. No order depends on scheduling.
#pragma once

#include "kernels/cuda/indexer.h"

namespace tilewise::cuda {

TILEWISE_DEVICE V get_identity(bool is_max) { return is_max ? -get_infinity() : 0; }

template <class T>
TILEWISE_DEVICE T combine(bool is_max, T a, T b) {
  if (!is_max) return a + b;
  return a > b || a != a ? a : b;
}

/// Combines lanes whose indices differ by multiples of `stride`, within aligned groups of `width`.
/// Every lane of the warp calls it, and gets its result.
TILEWISE_DEVICE double reduce_lanes(bool is_max, double value, int stride, int width) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance < stride || distance >= width) continue;
    value = combine(is_max, value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

/// Every thread of the block calls it with its `rank` in a team of `size` threads, and gets its
/// team's result.
TILEWISE_DEVICE double reduce_team(bool is_max, double value, int size, int rank) {
  value = reduce_lanes(is_max, value, 1, size);
  if (size <= kWarpSize) return value;

  constexpr int kMaxWarpCount = kMaxThreadCount / kWarpSize;
  __shared__ double warp_totals[kMaxWarpCount];
  __syncthreads();  // Other warps may still be reading the previous reduction's totals.
  if (threadIdx.x % kWarpSize == 0) warp_totals[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  const int first_warp = (threadIdx.x - rank) / kWarpSize;
  const int warp = threadIdx.x % kMaxWarpCount;
  value = warp * kWarpSize < size ? warp_totals[first_warp + warp] : get_identity(is_max);
  return reduce_lanes(is_max, value, 1, kMaxWarpCount);
}

/// The quotient replaces `index`.
TILEWISE_DEVICE Index extract_remainder(Index& index, const Divisor& divisor) {
  const Index dividend = index;
  index = divide(dividend, divisor);
  return dividend - index * static_cast<Index>(divisor.value);
}

/// See ReductionArguments. A team past the end of the grid repeats the first, and stores nothing,
/// so that every thread reaches every barrier and shuffle.
struct Team {
  int size;
  int rank;  // Of this thread in the team.
  bool is_active;
  Index column_split;
  Index row_split;
  Index group;

  TILEWISE_DEVICE explicit Team(const ReductionArguments& arguments)
      : size(static_cast<int>(arguments.team_size.value)) {
    Index index = threadIdx.x;
    rank = static_cast<int>(extract_remainder(index, arguments.team_size));
    index += static_cast<Index>(blockIdx.x) * arguments.teams_per_block;
    is_active = index < arguments.team_count;
    if (!is_active) index = 0;

    // Consecutive teams take rows that are adjacent in a dense tensor.
    column_split = extract_remainder(index, arguments.column_split_count);
    if constexpr (kReducesColumns) {
      group = extract_remainder(index, arguments.group_count);
      row_split = index;
    } else {
      row_split = extract_remainder(index, arguments.row_split_count);
      group = index;
    }
  }

  /// This thread's, in the team's first chunk.
  TILEWISE_DEVICE Index get_first_column() const {
    return column_split * size * kElementCount + rank * kLaneCount;
  }

  TILEWISE_DEVICE double reduce(bool is_max, double value) const {
    return reduce_team(is_max, value, size, rank);
  }
};

}  // namespace tilewise::cuda
