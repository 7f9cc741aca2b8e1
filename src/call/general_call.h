// The C++ calls that need a tensor Program: those with broadcasting, other dtypes or reductions.
#pragma once

#include "call/call.h"

namespace tilewise::detail {

/// Whether one elementwise kernel takes these tensors as they are. Outputs may be left off.
bool is_direct_call(const Operator& op, Tensors tensors, const void* params);

void run_general_call(const Operator& op, const Call& call);

Tensor allocate_general_output(const Operator& op, Tensors inputs, const void* params,
                               std::size_t index, Stream stream);

}  // namespace tilewise::detail
