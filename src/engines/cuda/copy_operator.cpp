#include "engines/cuda/copy_operator.h"

#include "kernels/program/tracer.h"
#include "program/program.h"

namespace tilewise::cuda {
namespace {

constexpr Operand kCopyOperands[] = {{"the table", Role::input}, {"out", Role::output}};

void trace_copy(const detail::Operator&, const void*, const DType* dtypes, ir::Trace& trace) {
  ir::Tracer tracer(trace, ir::Tracer::Constants::literals);
  tracer.record(ir::make_precision_node(dtypes[1] == DType::float64 ? ir::Precision::float64
                                                                    : ir::Precision::single));
  tracer.record_store(tracer.record_load(0, dtypes[0]), 1, dtypes[1]);
  trace.unwritten_output = -1;
}

}  // namespace

detail::Operator make_copy_operator(const char* function) {
  return {function, kCopyOperands, {}, 0, nullptr, &trace_copy};
}

}  // namespace tilewise::cuda
