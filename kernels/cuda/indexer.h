// Finding each operand's element from its index in memory order.
#pragma once

#include "kernels/cuda/operations.h"

namespace tilewise::cuda {

TILEWISE_DEVICE Index divide(Index n, const Divisor& divisor) {
  if constexpr (sizeof(Index) == 8) return n / divisor.value;
  return (__umulhi(n, divisor.multiplier) + n) >> divisor.shift;
}

struct Offsets {
  Index of[kOperandCount];  // In elements.
};

/// Has at least 2 and at most kCapacity dimensions, innermost first.
struct Indexer {
  Int64 rank;
  Pointers origins;
  struct {
    Divisor extent;
    Int64 strides[kOperandCount];
  } dims[kCapacity];

  /// Overwrites `indices`, which count through the dimensions from kFirstDim on.
  template <int kFirstDim = 0, int kCount>
  TILEWISE_DEVICE void compute_offsets(Index (&indices)[kCount], Offsets (&offsets)[kCount]) const {
    const int last = kCapacity == 2 ? 1 : static_cast<int>(rank) - 1;
#pragma unroll
    for (int i = 0; i < kCount; ++i) offsets[i] = {};
#pragma unroll 1
    for (int dim = kFirstDim; dim < last; ++dim) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Index outer = divide(indices[i], dims[dim].extent);
        advance(offsets[i], dim, indices[i] - outer * static_cast<Index>(dims[dim].extent.value));
        indices[i] = outer;
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) advance(offsets[i], last, indices[i]);
  }

  TILEWISE_DEVICE void advance(Offsets& offsets, int dim, Index steps) const {
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      offsets.of[k] += steps * static_cast<Index>(dims[dim].strides[k]);
    }
  }
};

}  // namespace tilewise::cuda
