#include "program/trace_operator.h"

#include "thread_instance.h"
#include "throw_error.h"

namespace tilewise::ir {

const Trace& trace_operator(const detail::Operator& op, const void* params, const DType* dtypes,
                            const OperandInfo* const* operands) {
  // Only the pages that a formula fills are ever touched.
  Trace& trace = detail::ThreadInstance<Trace>::get();
  trace.node_count = 0;
  trace.operands = operands;
  op.trace(op, params, dtypes, trace);
  if (trace.node_count == 0) {
    detail::throw_error<CompileError>(op.name, "choose did not call run for these parameters");
  }
  if (trace.unwritten_output >= 0) {
    detail::throw_error<CompileError>(op.name, "the formula never writes the output ",
                                      op.operands[trace.unwritten_output].name,
                                      "; operator() must take it as V& and assign to it");
  }
  if (op.requires_equal_operands && !trace.is_elementwise) {
    detail::throw_error<CompileError>(
        op.name, "a formula with a reduction or column_index cannot require equal operands");
  }
  return trace;
}

}  // namespace tilewise::ir
