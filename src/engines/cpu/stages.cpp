#include "engines/cpu/stages.h"

#include <algorithm>
#include <bit>
#include <map>

#include "engines/cpu/schedule.h"

namespace tilewise::cpu {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Opcode;
using ir::Type;

/// Builds one stage's Program. A mask is 0 or 1 in memory.
class KernelBuilder {
 public:
  explicit KernelBuilder(ir::Precision precision) {
    append({Opcode::precision, Type::none, {static_cast<std::uint32_t>(precision)}});
  }

  NodeId append(Node node) {
    program_.nodes.push_back(node);
    return program_.nodes.size() - 1;
  }

  NodeId add_input(DType dtype, Type type) {
    const std::uint32_t operand = program_.operands.size();
    program_.operands.push_back({.dtype = dtype, .is_read = true});
    const NodeId value =
        append({Opcode::load, Type::number, {operand, static_cast<std::uint32_t>(dtype)}});
    if (type != Type::boolean) return value;
    return append({Opcode::greater, Type::boolean, {value, append_literal(0)}});
  }

  void add_output(DType dtype, NodeId value) {
    if (program_.nodes[value].type == Type::boolean) {
      value = append({Opcode::select, Type::number, {value, append_literal(1), append_literal(0)}});
    }
    const std::uint32_t operand = program_.operands.size();
    program_.operands.push_back({.dtype = dtype, .is_written = true});
    stores_.push_back(
        {Opcode::store, Type::none, {value, operand, static_cast<std::uint32_t>(dtype)}});
  }

  ir::Program finish() && {
    program_.nodes.insert(program_.nodes.end(), stores_.begin(), stores_.end());
    return std::move(program_);
  }

 private:
  NodeId append_literal(double value) {
    const auto [low, high] = std::bit_cast<std::array<std::uint32_t, 2>>(value);
    return append({Opcode::literal, Type::scalar, {low, high}});
  }

  ir::Program program_;
  std::vector<Node> stores_;
};

class StageBuilder {
 public:
  StageBuilder(const ir::Pass& pass, const LayoutClass& layout_class)
      : program_(pass.program),
        precision_(program_.get_precision()),
        is_flattened_(layout_class.is_flattened),
        schedule_(schedule_pass(pass, layout_class.row_inputs)),
        variables_(program_.nodes.size()),
        kernel_ids_(program_.nodes.size()),
        expiring_tiles_(schedule_.stages.size()) {}

  StagedPass build() && {
    assign_load_variables();
    for (int index = 0; index < std::ssize(schedule_.stages); ++index) add_stage(index);
    for (const NodeId id : schedule_.row_stores) {
      const Node& store = program_.nodes[id];
      result_.row_stores.push_back({variables_[store.fields[0]].index, get_operand(store)});
    }
    return std::move(result_);
  }

 private:
  /// The scratch variables that the current stage writes, by node.
  using Outputs = std::map<NodeId, Variable>;

  Variable allocate_row() { return {Storage::row, result_.row_variable_count++}; }

  Variable allocate_block() {
    result_.block_variable_count = std::max(result_.block_variable_count, block_count_ + 1);
    return {Storage::block, block_count_++};
  }

  Variable allocate_tile(int last_reader) {
    if (free_tiles_.empty()) free_tiles_.push_back(result_.tile_variable_count++);
    const int index = expiring_tiles_[last_reader].emplace_back(free_tiles_.back());
    free_tiles_.pop_back();
    return {Storage::tile, index};
  }

  void assign_load_variables() {
    for (NodeId id = 0; id < program_.nodes.size(); ++id) {
      if (program_.nodes[id].opcode != Opcode::load) continue;
      const int operand = get_operand(program_.nodes[id]);
      if (schedule_.nodes[id].is_per_row) {
        variables_[id] = allocate_row();
        result_.row_loads.push_back({variables_[id].index, operand});
      } else {
        variables_[id] = {Storage::tensor, operand};
        result_.element_operands.push_back(operand);
      }
    }
  }

  void add_stage(int index) {
    const ScheduledStage& scheduled = schedule_.stages[index];
    if (scheduled.nodes.empty() && scheduled.reductions.empty()) return;
    Stage& stage = result_.stages.emplace_back();
    stage.is_per_row = index % 2 == 0;
    stage.depth = index / 2;
    block_count_ = 0;
    Outputs outputs;
    for (const NodeId id : scheduled.nodes) {
      const auto [is_per_row, first_stage, last_reader] = schedule_.nodes[id];
      if (first_stage != index || last_reader < 0) continue;
      outputs[id] = variables_[id] = is_per_row ? allocate_row() : allocate_tile(last_reader);
    }
    for (const NodeId id : scheduled.reductions) add_reduction(stage, scheduled, id, outputs);
    if (!scheduled.nodes.empty() || !outputs.empty()) add_kernel(stage, scheduled, outputs);
    free_tiles_.insert(free_tiles_.end(), expiring_tiles_[index].begin(),
                       expiring_tiles_[index].end());
    result_.max_kernel_operand_count =
        std::max<int>(result_.max_kernel_operand_count, stage.operands.size());
    result_.max_row_reduction_count =
        std::max<int>(result_.max_row_reduction_count, stage.row_reductions.size());
  }

  /// The variable from which a reduction reads `id`. It adds an output if no variable is suitable.
  Variable find_source(const ScheduledStage& scheduled, NodeId id, Outputs& outputs) {
    if (outputs.contains(id)) return outputs[id];
    const bool is_in_memory =
        !std::ranges::binary_search(scheduled.nodes, id) && !schedule_.nodes[id].is_per_row;
    if (is_in_memory && get_variable_dtype(variables_[id]) == get_value_dtype(precision_)) {
      return variables_[id];
    }
    return outputs[id] = allocate_block();
  }

  void add_reduction(Stage& stage, const ScheduledStage& scheduled, NodeId id, Outputs& outputs) {
    const auto [kind, source_id] = get_reduction(program_, id);
    const Variable source = find_source(scheduled, source_id, outputs);
    if (program_.nodes[id].opcode == Opcode::store) {
      const int result = static_cast<int>(result_.reduced_outputs.size());
      stage.axis_reductions.push_back({kind, source, result});
      result_.reduced_outputs.push_back(
          {get_operand(program_.nodes[id]), kind == ReductionKind::max});
    } else {
      variables_[id] = allocate_row();
      stage.row_reductions.push_back({kind, source, variables_[id].index});
    }
  }

  DType get_variable_dtype(Variable variable) const {
    if (variable.storage != Storage::tensor) return get_value_dtype(precision_);
    return get_kernel_dtype(program_.operands[variable.index].dtype, precision_);
  }

  /// Returns how many of the inputs the kernel reads once for each row. Those come first.
  int add_inputs(Stage& stage, std::vector<NodeId> inputs, KernelBuilder& builder) {
    const auto is_per_row = [&](NodeId id) { return schedule_.nodes[id].is_per_row; };
    std::stable_partition(inputs.begin(), inputs.end(), is_per_row);
    int row_input_count = 0;
    for (const NodeId id : inputs) {
      Variable variable = variables_[id];
      if (variable.storage == Storage::row && !stage.is_per_row) {
        if (is_flattened_) {
          variable = allocate_block();
          stage.expansions.push_back({variables_[id].index, variable.index});
        } else {
          ++row_input_count;
        }
      }
      stage.operands.push_back(variable);
      kernel_ids_[id] = builder.add_input(get_variable_dtype(variable), program_.nodes[id].type);
    }
    stage.input_count = static_cast<int>(inputs.size());
    return row_input_count;
  }

  /// Returns the index of the scalar's first word in `scalar_words`.
  int add_scalar(const Node& node) {
    const int first_word = static_cast<int>(result_.scalar_words.size());
    for (int i = 0; i < count_words(node, precision_); ++i) {
      result_.scalar_words.push_back(get_slot(node) + i);
    }
    return first_word;
  }

  void add_kernel(Stage& stage, const ScheduledStage& scheduled, const Outputs& outputs) {
    KernelBuilder builder(precision_);
    stage.first_scalar_word = static_cast<int>(result_.scalar_words.size());
    const int row_input_count = add_inputs(stage, scheduled.inputs, builder);
    const auto add_output = [&](NodeId id, Variable variable) {
      stage.operands.push_back(variable);
      builder.add_output(get_variable_dtype(variable), kernel_ids_[id]);
    };
    for (const NodeId id : scheduled.nodes) {
      Node node = program_.nodes[id];
      if (node.opcode == Opcode::store) {
        add_output(node.fields[0], {Storage::tensor, get_operand(node)});
        result_.element_operands.push_back(get_operand(node));
      } else {
        for (NodeId& argument : get_arguments(node)) argument = kernel_ids_[argument];
        if (node.opcode == Opcode::scalar || node.opcode == Opcode::exponent) {
          node.fields[0] = add_scalar(node) - stage.first_scalar_word;
        }
        kernel_ids_[id] = builder.append(node);
      }
    }
    for (const auto& [id, variable] : outputs) add_output(id, variable);
    stage.kernel = static_cast<int>(result_.programs.size());
    result_.programs.push_back(std::move(builder).finish());
    result_.operand_classes.push_back({row_input_count, static_cast<int>(outputs.size())});
  }

  const ir::Program& program_;
  ir::Precision precision_;
  bool is_flattened_;
  Schedule schedule_;
  std::vector<Variable> variables_;               // For each node that is in memory.
  std::vector<NodeId> kernel_ids_;                // Each node's index in the current kernel.
  std::vector<std::vector<int>> expiring_tiles_;  // For each stage, those that it reads last.
  std::vector<int> free_tiles_;
  int block_count_ = 0;
  StagedPass result_;
};

}  // namespace

LayoutClass get_default_layout_class(const ir::Pass& pass) {
  LayoutClass layout_class;
  const bool has_axes = std::ranges::max(pass.operand_axes) != 0;
  for (std::size_t i = 0; i < pass.operands.size(); ++i) {
    layout_class.row_inputs[i] = has_axes && (pass.operand_axes[i] & 1) == 0;
  }
  return layout_class;
}

StagedPass split_into_stages(const ir::Pass& pass, const LayoutClass& layout_class) {
  return StageBuilder(pass, layout_class).build();
}

}  // namespace tilewise::cpu
