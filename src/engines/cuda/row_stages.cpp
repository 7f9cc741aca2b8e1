#include "engines/cuda/row_stages.h"

#include <algorithm>

#include "program/passes.h"

namespace tilewise::cuda {

RowStages::RowStages(const ir::Program& program) : program_(program) {
  std::vector<int> first_stages(program.nodes.size());  // In which each node's value is known.
  for (ir::NodeId id = 0; id < program.nodes.size(); ++id) {
    const ir::Node& node = program.nodes[id];
    for (const ir::NodeId argument : get_arguments(node)) {
      first_stages[id] = std::max(first_stages[id], first_stages[argument]);
    }
    if (node.opcode == ir::Opcode::row_sum || node.opcode == ir::Opcode::row_max) {
      reductions_.push_back({id, first_stages[id]++});
    }
  }
  std::stable_sort(reductions_.begin(), reductions_.end(),
                   [](Reduction a, Reduction b) { return a.stage < b.stage; });
}

int RowStages::find_first_reduction(int stage) const {
  return static_cast<int>(std::ranges::count_if(
      reductions_, [&](Reduction reduction) { return reduction.stage < stage; }));
}

bool RowStages::is_max(int reduction) const {
  return program_.nodes[reductions_[reduction].node].opcode == ir::Opcode::row_max;
}

ir::Program RowStages::extract_program(int stage) const {
  ir::Program result = program_;
  for (ir::Node& node : result.nodes) {
    // An unused literal keeps the other nodes' indices, until `simplify` removes it.
    if (node.opcode == ir::Opcode::store && stage < get_stage_count()) {
      node = {ir::Opcode::literal, ir::Type::scalar};
    }
  }
  auto operand = static_cast<std::uint32_t>(program_.operands.size());
  for (const Reduction reduction : reductions_) {
    if (reduction.stage == stage) {
      const ir::NodeId term = program_.nodes[reduction.node].fields[0];
      result.nodes.push_back({ir::Opcode::store, ir::Type::none, {term, operand}});
    }
    result.nodes[reduction.node] = {ir::Opcode::load, ir::Type::number, {operand++}};
  }
  return simplify(result);
}

}  // namespace tilewise::cuda
