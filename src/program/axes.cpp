#include "program/axes.h"

#include "program/program.h"

namespace tilewise::ir {

Axes infer_axes(const Node& node, std::span<const Axes> node_axes) {
  Axes axes = 0;
  for (const NodeId argument : get_arguments(node)) axes |= node_axes[argument];
  if (is_reduction(node)) return axes & ~node.axes;
  switch (node.opcode) {
    case Opcode::load:
      return node.axes;
    case Opcode::count:
      return 0;
    case Opcode::column_index:
      return axes & 1;
    case Opcode::join_halves:
      return axes | node.axes;
    case Opcode::realign:
      return move_axes(axes, get_old_axes(node), get_new_axes(node));
    default:
      return axes;
  }
}

}  // namespace tilewise::ir
