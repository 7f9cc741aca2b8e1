// What the Ascend tests and the comparison with the vendor's kernels share.
#pragma once

#include "engines/ascend/kernel.h"
#include "program/trace_operator.h"
#include "reference/array.h"

namespace tilewise::testing {

constexpr ascend::Format to_format(DType dtype) {
  if (dtype == DType::float32) return ascend::Format::float32;
  return dtype == DType::float16 ? ascend::Format::float16 : ascend::Format::bfloat16;
}

/// Lowers and runs `function` on an array for each operand, as the engine does.
template <class F>
sim::Cost measure_cost(const F& function, const typename F::Params& params,
                       const reference::Arrays& arrays, const sim::Chip& chip) {
  std::vector<DType> dtypes;
  std::vector<std::byte*> operands;
  for (const reference::Array& array : arrays) {
    dtypes.push_back(array.dtype());
    operands.push_back(array.address());
  }
  const ir::Trace& trace = ir::trace_operator(function.get_operator(), &params, dtypes.data());
  const ascend::LoweredProgram program =
      ascend::lower_program(make_program(trace), trace.scalars, arrays[0].size(), chip);
  return launch_kernel(program, operands.data(), trace.scalars, {.chip = chip});
}

}  // namespace tilewise::testing
