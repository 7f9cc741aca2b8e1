#include "engines/cpu/schedule.h"

#include <algorithm>
#include <utility>

#include "engines/cpu/stages.h"

namespace tilewise::cpu {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Opcode;

// A value that takes more cheap operations than this is saved for later stages. The limit also
// keeps the stages' total size linear in the pass's.
constexpr int kMaxRecomputationCost = 2;

bool is_row_reduction(const Node& node) {
  return node.opcode == Opcode::row_sum || node.opcode == Opcode::row_max;
}

bool is_axis_reduction(const Node& node) {
  return node.opcode == Opcode::reduce_sum || node.opcode == Opcode::reduce_max;
}

class Scheduler {
 public:
  Scheduler(const ir::Pass& pass, OperandSet row_inputs)
      : pass_(pass), nodes_(pass.program.nodes), analyses_(nodes_.size()) {
    schedule_.nodes.resize(nodes_.size());
    for (NodeId id = 0; id < nodes_.size(); ++id) analyze_node(id, row_inputs);
  }

  Schedule make_schedule() && {
    const std::vector<NodeId> element_stores = assign_reductions();
    const int last_stage = static_cast<int>(schedule_.stages.size()) - 1;
    for (int stage = 1; stage <= last_stage; stage += 2) {
      std::vector<NodeId> roots = stage == last_stage ? element_stores : std::vector<NodeId>();
      for (const NodeId id : schedule_.stages[stage].reductions) {
        const NodeId source = get_reduction(pass_.program, id).source;
        if (is_reduced_in_place(source, stage)) {
          schedule_.nodes[source].last_reader = stage;
        } else {
          roots.push_back(source);
        }
      }
      collect_nodes(stage, roots);
      roots.clear();
      for (const NodeId id : schedule_.stages[stage].inputs) {
        if (schedule_.nodes[id].is_per_row && !is_input(id, stage - 1)) roots.push_back(id);
      }
      collect_nodes(stage - 1, roots);
    }
    return std::move(schedule_);
  }

 private:
  struct Analysis {
    int depth = 0;  // The longest chain of row reductions that it depends on.
    int cost = 0;   // Of recomputing it from loads and per-row values. It saturates.
    int last_visit = -1;
  };

  void analyze_node(NodeId id, OperandSet row_inputs) {
    const Node& node = nodes_[id];
    Analysis& analysis = analyses_[id];
    bool is_per_row = !is_uniform(node) && node.type != ir::Type::none;
    if (node.opcode == Opcode::load) is_per_row = row_inputs[get_operand(node)];
    for (const NodeId argument : get_arguments(node)) {
      is_per_row &= schedule_.nodes[argument].is_per_row || is_uniform(nodes_[argument]);
      analysis.depth = std::max(analysis.depth, analyses_[argument].depth);
      analysis.cost += analyses_[argument].cost;
    }
    if (is_row_reduction(node)) ++analysis.depth;
    is_per_row |= is_row_reduction(node);
    schedule_.nodes[id].is_per_row = is_per_row;
    analysis.cost += estimate_cost(node);
    analysis.cost = is_per_row ? 0 : std::min(analysis.cost, kMaxRecomputationCost + 1);
  }

  /// Creates the stages and gives each reduction the earliest. Returns the stores of elements.
  std::vector<NodeId> assign_reductions() {
    const auto get_stage = [&](NodeId id) -> ScheduledStage& {
      const std::size_t stage = 2 * analyses_[id].depth + 1;
      if (schedule_.stages.size() <= stage) schedule_.stages.resize(stage + 1);
      return schedule_.stages[stage];
    };
    std::vector<NodeId> element_stores;
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      const Node& node = nodes_[id];
      if (is_row_reduction(node)) get_stage(node.fields[0]).reductions.push_back(id);
      if (node.opcode != Opcode::store) continue;
      const Node& value = nodes_[node.fields[0]];
      if (is_axis_reduction(value)) {
        get_stage(id).reductions.push_back(id);
      } else if (is_row_reduction(value) && (pass_.operand_axes[get_operand(node)] & 1) == 0) {
        schedule_.row_stores.push_back(id);
      } else {
        get_stage(id);  // The last stage must not precede it.
        element_stores.push_back(id);
      }
    }
    return element_stores;
  }

  bool is_input(NodeId id, int stage) const {
    const ScheduledNode& scheduled = schedule_.nodes[id];
    if (nodes_[id].opcode == Opcode::load || is_row_reduction(nodes_[id])) return true;
    const bool is_evaluated = scheduled.first_stage >= 0 && scheduled.first_stage < stage;
    if (scheduled.is_per_row) return is_evaluated || stage % 2 == 1;
    return is_evaluated && analyses_[id].cost > kMaxRecomputationCost;
  }

  /// Whether a reduction can read the value from memory, with no kernel.
  bool is_reduced_in_place(NodeId id, int stage) const {
    if (schedule_.nodes[id].is_per_row || !is_input(id, stage)) return false;
    const ir::Precision precision = pass_.program.get_precision();
    return nodes_[id].opcode != Opcode::load ||
           get_kernel_dtype(get_dtype(nodes_[id]), precision) == get_value_dtype(precision);
  }

  /// Gives the stage the nodes in `pending`, and whatever they need.
  void collect_nodes(int stage, std::vector<NodeId> pending) {
    ScheduledStage& result = schedule_.stages[stage];
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (std::exchange(analyses_[id].last_visit, stage) == stage) continue;
      ScheduledNode& scheduled = schedule_.nodes[id];
      if (is_input(id, stage)) {
        scheduled.last_reader = std::max(scheduled.last_reader, stage);
        result.inputs.push_back(id);
        continue;
      }
      if (scheduled.first_stage < 0) scheduled.first_stage = stage;
      result.nodes.push_back(id);
      for (const NodeId argument : get_arguments(nodes_[id])) pending.push_back(argument);
    }
    std::ranges::sort(result.inputs);
    std::ranges::sort(result.nodes);
  }

  const ir::Pass& pass_;
  const std::vector<Node>& nodes_;
  std::vector<Analysis> analyses_;
  Schedule schedule_;
};

}  // namespace

Reduction get_reduction(const ir::Program& program, NodeId id) {
  const auto& nodes = program.nodes;
  const Node& reduction =
      nodes[id].opcode == Opcode::store ? nodes[nodes[id].fields[0]] : nodes[id];
  const NodeId source = reduction.fields[0];
  if (reduction.opcode == Opcode::row_max || reduction.opcode == Opcode::reduce_max) {
    return {ReductionKind::max, source};
  }
  const auto& factors = nodes[source].fields;
  if (nodes[source].opcode == Opcode::multiply && factors[0] == factors[1]) {
    return {ReductionKind::sum_of_squares, factors[0]};
  }
  return {ReductionKind::sum, source};
}

Schedule schedule_pass(const ir::Pass& pass, OperandSet row_inputs) {
  return Scheduler(pass, row_inputs).make_schedule();
}

}  // namespace tilewise::cpu
