// The derivatives of a tensor Program, which are Programs too, with the same scalars. They
// recompute whatever they need from the inputs.
#pragma once

#include "program/program.h"

namespace tilewise::ir {

/// A flag for each input, or for each output.
using Selection = std::vector<bool>;

struct Derivative {
  /// Its inputs are the original ones, and then the tangents or cotangents that are present.
  Program program;

  /// Which results it outputs. The others do not depend on any tangent or cotangent.
  Selection has_result;
};

/// Forward mode: the outputs' tangents, from those of some inputs.
Derivative differentiate_forward(const Program& program, const Selection& has_tangent);

/// Reverse mode: the gradients of some inputs, from the cotangents of some outputs.
Derivative differentiate_reverse(const Program& program, const Selection& needs_gradient,
                                 const Selection& has_cotangent);

}  // namespace tilewise::ir
