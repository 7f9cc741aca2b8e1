// The compiled kernels of each Program.
#pragma once

#include <initializer_list>

#include "engines/cuda/device.h"
#include "engines/cuda/source.h"

namespace tilewise::cuda {

/// It is loaded for every context, and never unloaded.
class Kernel {
 public:
  Kernel(const ir::Trace& trace, const Variant& variant, Gpu& gpu);

  /// The kernel's Scalars parameter, for a trace of its Program.
  std::vector<ir::Word> convert_scalars(const ir::Trace& trace) const;

  Geometry geometry;
  DType arithmetic_dtype;
  KernelHandle main = nullptr;
  KernelHandle make_keys = nullptr;  // This and the next are in the sparse skeleton only.
  KernelHandle sum_chunks = nullptr;
  KernelHandle sum_strided_squares = nullptr;  // In the sum_squares skeleton only.
  KernelHandle combine = nullptr;              // In that and in the reduction skeleton.
  int stage_count = 0;                         // This and the next are for the reduction skeleton.
  int row_reduction_count = 0;

 private:
  std::vector<int> exponent_slots_;
  float max_fast_exponent_;
};

/// Compiles it, or reads it from the disk cache, at its first use.
const Kernel& find_kernel(const ir::Trace& trace, const Variant& variant, Gpu& gpu);

/// Those of kernels/cuda/utilities.h.
struct UtilityKernels {
  int architecture;
  KernelHandle fill_indices;
  KernelHandle upload;
  KernelHandle count_runs;
  KernelHandle number_runs;
};

const UtilityKernels& find_utility_kernels(Gpu& gpu);

/// `parameters` has the address of each of the kernel's parameters.
void launch(Gpu& gpu, Stream stream, KernelHandle kernel, std::int64_t block_count,
            std::initializer_list<const void*> parameters, int thread_count = kThreadCount);

}  // namespace tilewise::cuda
