// The skeleton for one call on consecutive elements.
#pragma once

#include "kernels/cuda/block.h"

namespace tilewise::cuda {

TILEWISE_KERNEL void tilewise_elementwise(TILEWISE_PARAMETER(Argument<Scalars>) scalars,
                                          TILEWISE_PARAMETER(Pointers) pointers, Int64 count) {
  run_block(pointers, count, blockIdx.x, scalars.get());
}

}  // namespace tilewise::cuda
