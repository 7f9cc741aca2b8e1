// The first half of partitioning: what must be written to memory, and which pass writes it.
#pragma once

#include <set>

#include "program/partition.h"

namespace tilewise::ir {

/// A node, evaluated with its axes on these of a pass. Their order never changes.
struct Use {
  NodeId id;
  Axes axes;

  auto operator<=>(const Use&) const = default;
};

/// One array that a pass writes: an output, a part of one, or a reduction that later passes read.
struct Result {
  ArrayBinding binding;
  Opcode opcode;      // store, or the reduction of `body`.
  Use body;           // Has every axis of the pass.
  Axes reduced_axes;  // Of the pass.
};

struct ScheduledPass {
  ExtentList extents;
  int level = 0;  // It reads only what passes of lower levels write.
  std::vector<Result> results{};
  std::set<Use> uses{};  // All that the results are computed from.
  std::vector<ArrayBinding> inputs{};
  Axes reduced_axes = 0;  // Of its results, except for reductions that may be fused over a row.
};

/// Whether its value is that of its first argument.
constexpr bool is_identity(const Node& node) {
  return node.opcode == Opcode::broadcast || node.opcode == Opcode::realign ||
         node.opcode == Opcode::detach || node.opcode == Opcode::with_derivative ||
         node.opcode == Opcode::save;
}

class Schedule {
 public:
  /// Any halves of `program` must be resolved. Throws ValueError, which starts with `name`, if one
  /// result needs too many operands.
  Schedule(const char* name, const Program& program, const ShapeAnalysis& shapes, bool fuses_rows);

  /// The array from which a pass of these extents loads `use`, unless it computes it.
  std::optional<ArrayBinding> find_array(Use use, const ExtentList& extents) const;

  /// For a use that is computed: those of its arguments whose values it needs.
  std::vector<Use> list_arguments(Use use) const;

  std::vector<Temporary> temporaries;
  std::vector<ScheduledPass> passes;  // By level.

 private:
  bool is_loaded(Use use, const ExtentList& extents) const;
  std::vector<ScheduledPass> make_output_passes(std::size_t array, NodeId id);
  ScheduledPass make_pass(std::size_t array, NodeId id, bool is_reduced);
  void add_temporary(NodeId id);
  void add_pass(ScheduledPass pass);

  const char* name_;
  const Program& program_;
  const ShapeAnalysis& shapes_;
  bool fuses_rows_;
  std::vector<std::size_t> node_arrays_;  // For each node: the temporary that holds it, or 0.
  std::vector<NodeId> temporary_nodes_;
};

}  // namespace tilewise::ir
