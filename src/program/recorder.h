// Recording a new tensor Program, for the transformations that add operands or axes.
#pragma once

#include <optional>

#include "kernels/program/tracer.h"
#include "program/program.h"

namespace tilewise::ir {

inline Value to_value(NodeId id) { return Value(NodeRef{id}); }
inline Mask to_mask(NodeId id) { return Mask(NodeRef{id}); }

/// While it lives, operations on Values record into it.
class Recorder {
 public:
  explicit Recorder(Precision precision);

  const Trace& get_trace() const { return trace_; }
  Axes get_axes(NodeId id);

  NodeId record(const Node& node) { return tracer_->record(node); }

  /// `node` belongs to another Program, and `new_ids` has the copies of its earlier nodes.
  NodeId record_copy(Node node, std::span<const NodeId> new_ids);

  /// These number the operands in the order of their calls, so all inputs must come first.
  Value add_input(const ProgramOperand& operand);
  void add_output(Value value, const ProgramOperand& operand);

  Value reduce(Opcode opcode, Value value, Axes axes);
  NodeId realign(NodeId id, Axes old_axes, Axes new_axes);

  /// Half 0 or 1 of a number or a mask, which may lack `axis`.
  NodeId take_half(NodeId id, int half, Axes axis);

  /// The number or mask whose half 0 or 1 is node `id`, and whose other half is 0 or false. `like`
  /// has `axis`, with the extent of a half.
  NodeId join_with_zeros(NodeId id, int half, Axes axis, NodeId like);

  Program finish();

 private:
  Trace& trace_;
  std::optional<Tracer> tracer_;
  std::vector<Axes> axes_;  // Of the first nodes.
  int operand_count_ = 0;
};

}  // namespace tilewise::ir
