// Splitting a tensor Program and its reverse derivative, so that the backward pass reads values of
// the forward pass, the residuals, instead of recomputing them. Eager autograd runs these Programs.
#pragma once

#include <map>

#include "program/differentiate.h"

namespace tilewise::ir {

/// The residuals are the reductions that the backward pass needs, and the values marked with
/// `save`. The backward pass reads a marked value that is a result from that result, in its dtype.
class ReverseSplit {
 public:
  /// `program` must be simplified, as that of a TensorProgram is.
  ReverseSplit(const Program& program, Selection needs_gradient);

  /// Its inputs are `saved_operands`, `shape_inputs`, and then the cotangents that are present.
  /// `has_cotangent` has a flag for each output of the original Program.
  Derivative make_backward(const Selection& has_cotangent) const;

  /// With the same operands, for higher derivatives. Autograd knows how results depend on the
  /// inputs, but not how other residuals do, so this recomputes those.
  Derivative make_differentiable_backward(const Selection& has_cotangent) const;

  /// The original Program with more outputs: the residuals that are not results, in its precision.
  Program forward;

  /// The operands of `forward` whose values either backward Program may read, in ascending order.
  std::vector<std::size_t> saved_operands;

  /// The other inputs that they take, only for their shapes and their order of dimensions.
  std::vector<std::size_t> shape_inputs;

 private:
  Derivative make_derivative(const Selection& has_cotangent, std::size_t operand_count) const;

  Program program_;
  Selection needs_gradient_;
  std::map<NodeId, std::size_t>
      node_operands_;  // Of `forward`, for the nodes that are not computed.
};

}  // namespace tilewise::ir
