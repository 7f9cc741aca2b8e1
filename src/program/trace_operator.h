// Running an operator's formula on the tracer.
#pragma once

#include "kernels/program/operator.h"

namespace tilewise::ir {

/// `dtypes` has an entry for each operand. `operands` is for a TensorOperator, and has kMaxArrays
/// entries, which are null except for those that it reads. The result lasts until this thread's
/// next trace. Throws CompileError if the formula leaves an output unwritten.
const Trace& trace_operator(const detail::Operator& op, const void* params, const DType* dtypes,
                            const OperandInfo* const* operands = nullptr);

}  // namespace tilewise::ir
