// Reducing a Program to the operations that the vector unit has.
#pragma once

#include "program/program.h"

namespace tilewise::ascend {

/// Decomposes what is not primitive, and builds the other functions from exp and log. Each is
/// within 2^-15 of the exact result, given 1.5 ULP from those two. sin and cos are NaN for |x| >
/// 2^16.
///
/// `scalars` is read only to classify each exponent: zero, not finite, odd, even or fractional.
ir::Program expand_functions(const ir::Program& program, const ir::Word* scalars);

}  // namespace tilewise::ascend
