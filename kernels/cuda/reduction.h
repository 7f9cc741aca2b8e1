// The skeleton for a pass with reductions of either kind. ReductionArguments describes its grid.
//
// Generated source defines a RowStage for each set of row reductions that can run together. Its
// `compute` leaves their terms in an Element's values, where later stages find their results. The
// formula's own `compute` runs last, and leaves the terms of reduce_sum and reduce_max in their
// outputs' values.
#pragma once

#include "kernels/cuda/totals.h"

namespace tilewise::cuda {

TILEWISE_WIDE_KERNEL void tilewise_reduction(TILEWISE_PARAMETER(Argument<Scalars>) scalars,
                                             TILEWISE_PARAMETER(Argument<Indexer>) indexer,
                                             TILEWISE_PARAMETER(ReductionArguments) arguments) {
  const Team team(arguments);
  Totals totals;
  const Index step_count = kReducedMask != 0 ? static_cast<Index>(arguments.step_count) : 1;
#pragma unroll 1
  for (Index step = 0; step < step_count; ++step) {
    Row row(arguments, indexer.get(), team, step);
    if (!row.run_stages(scalars.get())) continue;
    row.for_each_chunk<kStageCount>([&] {
#pragma unroll
      for (int i = 0; i < kElementCount; ++i) compute(row.elements[i], scalars.get());
      row.store();
      totals.add(row);
    });
  }
  if (arguments.stage == kStageCount) totals.store(arguments, indexer.get(), team);
}

/// Combines partial results. A block of kMaxThreadCount threads has `width` consecutive elements of
/// each output, and `width` is a power of two.
TILEWISE_WIDE_KERNEL void tilewise_combine(TILEWISE_PARAMETER(Argument<Indexer>) indexer,
                                           TILEWISE_PARAMETER(ReductionArguments) arguments,
                                           int width) {
  __shared__ double totals[kMaxThreadCount];
  const int thread = threadIdx.x;
  const Index index = static_cast<Index>(blockIdx.x) * width + (thread & (width - 1));
  const bool is_active = index < arguments.output_size;
  Index group = is_active ? index : 0;
  const Index column = kReducesColumns ? 0 : extract_remainder(group, indexer.get().dims[0].extent);
  const Offsets offsets =
      locate_row(indexer.get(), group * static_cast<Index>(arguments.group_size));
  const int partial_count = is_active ? static_cast<int>(arguments.partial_count) : 0;

#pragma unroll
  for (int k = 0; k < kOperandCount; ++k) {
    if (!contains(kReducedMask, k)) continue;
    const bool is_max = contains(kMaxMask, k);
    double total = get_identity(is_max);
#pragma unroll 8
    for (int partial = thread / width; partial < partial_count;
         partial += kMaxThreadCount / width) {
      total = combine<double>(is_max, total, get_partials(arguments, k, partial)[index]);
    }
    for (int half = kMaxThreadCount / 2; half >= width; half /= 2) {
      if (thread >= half && thread < 2 * half) totals[thread] = total;
      __syncthreads();
      if (thread < half) total = combine(is_max, total, totals[thread + half]);
    }
    if (is_active && thread < width) {
      store_element(k, indexer.get().origins.data[k],
                    locate_element(indexer.get(), offsets, k, column), static_cast<V>(total));
    }
    __syncthreads();  // The next output reuses `totals`.
  }
}

}  // namespace tilewise::cuda
