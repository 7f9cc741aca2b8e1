// Evaluating the `check` nodes of a tensor Program.
#pragma once

#include "call/run_program.h"

namespace tilewise::detail {

/// Whether the Program has checks, and the call is on the CPU engine.
bool needs_value_checks(const ProgramCall& call, Tensors inputs);

/// Throws ValueError with the message of the first check that fails. Writes to none of the call's
/// tensors. `inputs` must have passed check_program_inputs.
void run_value_checks(const ProgramCall& call, Tensors inputs);

}  // namespace tilewise::detail
