#include "program/extents.h"

#include <algorithm>
#include <cstdlib>

#include "program/axes.h"
#include "throw_error.h"

namespace tilewise::ir {
namespace {

constexpr int kMaxLog2Scale = 32;

ExtentArray make_operand_extents(std::size_t operand) {
  ExtentArray extents;
  for (int axis = 0; axis < kMaxRank; ++axis) extents[axis] = make_extent(operand, axis);
  return extents;
}

}  // namespace

Extent scale_extent(Extent extent, int log2_factor) {
  const int log2_scale = extent.log2_scale + log2_factor;
  if (std::abs(log2_scale) > kMaxLog2Scale) {
    detail::throw_error<ValueError>("Program", "an extent may be halved or doubled at most ",
                                    kMaxLog2Scale, " times");
  }
  extent.log2_scale = static_cast<std::int8_t>(log2_scale);
  return extent;
}

ShapeAnalysis::ShapeAnalysis(const Program& program) : operand_extents_(program.operands.size()) {
  for (std::size_t i = 0; i < program.operands.size(); ++i) {
    parents_.push_back(make_operand_extents(i));
  }
  for (const Node& node : program.nodes) {
    extents_.push_back(infer_extents(node));
    axes_.push_back(infer_axes(node, axes_));
  }

  for (std::size_t i = 0; i < program.operands.size(); ++i) {
    if (!program.operands[i].is_read) continue;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (!has_axis(program.operands[i].axes, axis)) continue;
      operand_extents_[i].push_back(find_representative(make_extent(i, axis)));
    }
  }
  for (const Node& node : program.nodes) {
    if (node.opcode == Opcode::store) {
      operand_extents_[get_operand(node)] = list_extents(node.fields[0]);
    } else if (is_half(node)) {
      require_integer(scale_extent(list_extents(node.fields[0], node.axes)[0], -1));
    } else if (node.opcode == Opcode::load) {
      for (const Extent extent : operand_extents_[get_operand(node)]) require_integer(extent);
    }
  }
}

ExtentList ShapeAnalysis::list_extents(NodeId id, Axes axes) const {
  ExtentList list;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (has_axis(axes, axis)) list.push_back(find_representative(extents_[id][axis]));
  }
  return list;
}

ExtentArray ShapeAnalysis::infer_extents(const Node& node) {
  if (node.opcode == Opcode::load) return make_operand_extents(get_operand(node));
  ExtentArray result;
  result.fill(kUnitExtent);
  Axes known_axes = 0;
  for (const NodeId argument : get_arguments(node)) {
    for (Axes rest = axes_[argument]; rest != 0; rest &= rest - 1) {
      int axis = std::countr_zero(rest);
      const Extent extent = extents_[argument][axis];
      if (node.opcode == Opcode::realign) {
        axis = std::countr_zero(move_axes(1 << axis, get_old_axes(node), get_new_axes(node)));
      }
      if (has_axis(known_axes, axis)) unify_extents(extent, result[axis]);
      result[axis] = find_representative(extent);
      known_axes |= 1 << axis;
    }
  }
  if (is_half_or_join(node)) {
    Extent& extent = result[std::countr_zero(node.axes)];
    extent = scale_extent(extent, is_half(node) ? -1 : 1);
  }
  return result;
}

void ShapeAnalysis::unify_extents(Extent a, Extent b) {
  const auto [parent, child] = std::minmax({find_representative(a), find_representative(b)});
  if (parent == child) return;
  if (parent.get_base() == child.get_base()) {
    detail::throw_error<ValueError>("Program", "an axis does not broadcast with a half of itself");
  }
  parents_[child.operand][child.axis] = scale_extent(parent, -child.log2_scale);
}

Extent ShapeAnalysis::find_representative(Extent extent) const {
  while (!extent.is_constant() && parents_[extent.operand][extent.axis] != extent.get_base()) {
    extent = scale_extent(parents_[extent.operand][extent.axis], extent.log2_scale);
  }
  return extent;
}

void ShapeAnalysis::require_integer(Extent extent) {
  if (extent.log2_scale >= 0 || std::ranges::count(divided_extents_, extent) > 0) return;
  if (extent.is_constant())
    detail::throw_error<ValueError>("Program", "cannot halve an extent of 1");
  divided_extents_.push_back(extent);
}

}  // namespace tilewise::ir
