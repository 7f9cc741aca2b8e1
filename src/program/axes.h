// Sets of axes, and the axes along which a node's value varies.
#pragma once

#include <bit>
#include <span>

#include "kernels/program/trace.h"

namespace tilewise::ir {

constexpr Axes get_all_axes(int rank) { return static_cast<Axes>((1U << rank) - 1); }
constexpr bool has_axis(Axes axes, int axis) { return (axes >> axis & 1) != 0; }

/// The n-th axis of `from` corresponds to the n-th of `to`. Returns those of `to` that correspond
/// to `axes`.
constexpr Axes move_axes(Axes axes, Axes from, Axes to) {
  Axes result = 0;
  for (; from != 0; from &= from - 1, to &= to - 1) {
    if ((axes & from & -from) != 0) result |= to & -to;
  }
  return result;
}

/// Of a realign.
constexpr Axes get_old_axes(const Node& node) { return static_cast<Axes>(node.fields[1]); }
constexpr Axes get_new_axes(const Node& node) { return static_cast<Axes>(node.fields[2]); }

constexpr bool is_reduction(const Node& node) {
  return node.opcode == Opcode::reduce_sum || node.opcode == Opcode::reduce_max;
}

constexpr bool is_half(const Node& node) {
  return node.opcode == Opcode::first_half || node.opcode == Opcode::second_half;
}

constexpr bool is_half_or_join(const Node& node) {
  return is_half(node) || node.opcode == Opcode::join_halves;
}

/// `node_axes` has the result for each earlier node.
Axes infer_axes(const Node& node, std::span<const Axes> node_axes);

}  // namespace tilewise::ir
