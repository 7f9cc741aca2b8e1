// The kernels that depend on no formula.
#pragma once

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/intrinsics.h"

namespace tilewise::cuda {

/// A thread for each index.
TILEWISE_KERNEL void tilewise_fill_indices(void* indices, Int64 count, bool is_float64) {
  const Int64 index = Int64{blockIdx.x} * kThreadCount + threadIdx.x;
  if (index >= count) return;
  if (is_float64) {
    static_cast<double*>(indices)[index] = static_cast<double>(index);
  } else {
    static_cast<float*>(indices)[index] = static_cast<float>(index);
  }
}

/// One block.
TILEWISE_KERNEL void tilewise_upload(TILEWISE_PARAMETER(UploadChunk) chunk, unsigned* destination,
                                     int word_count) {
  for (int i = threadIdx.x; i < word_count; i += kThreadCount) destination[i] = chunk.words[i];
}

/// Calls visit(position, key, starts_run) for each key of `window`.
template <class Visit>
TILEWISE_DEVICE void for_each_key(const RunArguments& arguments, Int64 window, Visit visit) {
  const auto read_key = [&](Int64 position) -> Int64 {
    if (arguments.has_int64_keys) return static_cast<const Int64*>(arguments.keys)[position];
    return static_cast<const int*>(arguments.keys)[position];
  };
  const Int64 begin = window * kChunkLength;
  const Int64 end =
      begin + kChunkLength < arguments.key_count ? begin + kChunkLength : arguments.key_count;
  Int64 previous_key = begin == 0 ? -1 : read_key(begin - 1);
  for (Int64 position = begin; position < end; ++position) {
    const Int64 key = read_key(position);
    visit(position, key, key != previous_key);
    previous_key = key;
  }
}

/// A thread for each window.
TILEWISE_KERNEL void tilewise_count_runs(TILEWISE_PARAMETER(RunArguments) arguments) {
  const Int64 window = Int64{blockIdx.x} * kThreadCount + threadIdx.x;
  if (window * kChunkLength >= arguments.key_count) return;
  int count = 0;
  for_each_key(arguments, window, [&](Int64, Int64, bool starts_run) { count += starts_run; });
  arguments.window_runs[window] = count;
}

/// A thread for each window.
TILEWISE_KERNEL void tilewise_number_runs(TILEWISE_PARAMETER(RunArguments) arguments) {
  const Int64 window = Int64{blockIdx.x} * kThreadCount + threadIdx.x;
  if (window * kChunkLength >= arguments.key_count) return;
  Int64 run = (window == 0 ? 0 : arguments.window_runs[window - 1]) - 1;
  for_each_key(arguments, window, [&](Int64 position, Int64 key, bool starts_run) {
    if (starts_run) arguments.rows[++run] = key;
    if (arguments.has_int64_keys) {
      static_cast<Int64*>(arguments.run_indices)[position] = run;
    } else {
      static_cast<int*>(arguments.run_indices)[position] = static_cast<int>(run);
    }
  });
}

}  // namespace tilewise::cuda
