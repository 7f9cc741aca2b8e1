// Which of an operator's kernels are compiled ahead of time.
#pragma once

#include <map>

#include "kernels/program/operator.h"
#include "program/program.h"

namespace tilewise::cpu {

/// The members of a PrecompiledKernel that identify it.
struct KernelKey {
  std::string text;
  int row_input_count;

  auto operator<=>(const KernelKey&) const = default;
};

using SampleKernels = std::map<KernelKey, ir::Program>;

/// The kernels that the operator's samples run, in each dtype.
SampleKernels list_sample_kernels(const detail::Operator& op);

}  // namespace tilewise::cpu
