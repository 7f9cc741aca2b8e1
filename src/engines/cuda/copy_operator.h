// The formula of the kernels that only move or sum elements.
#pragma once

#include "kernels/program/operator.h"

namespace tilewise::cuda {

/// Converts its input to its output's dtype. `function` starts its error messages.
detail::Operator make_copy_operator(const char* function);

}  // namespace tilewise::cuda
