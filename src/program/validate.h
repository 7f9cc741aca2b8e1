// The rules of a tensor Program, for one that did not come from the builder.
#pragma once

#include "program/program.h"

namespace tilewise::ir {

/// Throws ValueError if it breaks one. Loads and stores must already agree with the operands.
void validate_tensor_program(const Program& program);

}  // namespace tilewise::ir
