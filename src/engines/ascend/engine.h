// The Ascend engine, on the simulator.
#pragma once

#include "call/call.h"

namespace tilewise::ascend {

/// Whether the library was built with the simulator.
bool is_available();

/// The call must have been checked, and must not be empty.
void run_dense(const detail::Operator& op, const detail::Call& call);

}  // namespace tilewise::ascend
