#include "program/sharding.h"

#include <algorithm>
#include <set>

#include "program/axes.h"

namespace tilewise::ir {
namespace {

/// Marks the outputs that are partial sums. Empty if a device would need another's elements.
std::optional<Sharding> find_partial_outputs(const Program& program, const ShapeAnalysis& shapes,
                                             Extent extent) {
  Sharding sharding(program.operands.size(), kReplicated);
  std::vector<bool> is_partial(program.nodes.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    const auto count_uses = [&](NodeId of, Axes axes) {
      return std::ranges::count(shapes.list_extents(of, axes), extent);
    };
    const auto use_count = count_uses(id, shapes.get_axes(id));
    if (use_count > (node.opcode == Opcode::column_index ? 0 : 1)) return std::nullopt;
    if (is_half_or_join(node) &&
        shapes.list_extents(id, node.axes)[0].get_base() == extent.get_base()) {
      return std::nullopt;
    }
    if ((is_reduction(node) || node.opcode == Opcode::count) &&
        count_uses(node.fields[0], node.axes) > 0) {
      if (node.opcode != Opcode::reduce_sum) return std::nullopt;
      is_partial[id] = true;
    }
    for (const NodeId argument : get_arguments(node)) {
      if (!is_partial[argument]) continue;
      if (node.opcode != Opcode::realign && node.opcode != Opcode::store) return std::nullopt;
      if (node.opcode == Opcode::store) sharding[get_operand(node)] = kPartialSum;
      is_partial[id] = true;
    }
  }
  return sharding;
}

}  // namespace

std::vector<Sharding> list_shardings(const Program& program, const ShapeAnalysis& shapes) {
  std::set<Extent> extents;
  for (std::size_t i = 0; i < program.operands.size(); ++i) {
    extents.insert(shapes.get_operand_extents(i).begin(), shapes.get_operand_extents(i).end());
  }
  std::vector<Sharding> shardings;
  for (const Extent extent : extents) {
    std::optional<Sharding> sharding = find_partial_outputs(program, shapes, extent);
    if (!sharding) continue;
    for (std::size_t i = 0; i < program.operands.size(); ++i) {
      const ProgramOperand& operand = program.operands[i];
      auto operand_extent = shapes.get_operand_extents(i).begin();
      for (int axis = 0; axis < operand.rank; ++axis) {
        if (has_axis(operand.axes, axis) && *operand_extent++ == extent)
          (*sharding)[i] = operand.rank - 1 - axis;
      }
    }
    shardings.push_back(*sharding);
  }
  return shardings;
}

}  // namespace tilewise::ir
