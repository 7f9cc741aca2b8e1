#include "program/tensor_program.h"

#include <algorithm>

#include "program/program_cache.h"
#include "program/value_checks.h"

namespace tilewise::ir {

const TensorProgram& TensorProgram::intern(std::string_view name, std::span<const Node> nodes) {
  static constinit ProgramCache<detail::AppendOnlyList<TensorProgram>> cache;
  return cache.find_or_insert_nodes(nodes, hash_nodes(nodes), 0)
      .find_or_insert([&](const TensorProgram& entry) { return entry.name == name; },
                      [&] { return TensorProgram(name, nodes); });
}

const TensorProgram& TensorProgram::intern(std::string_view name, const Program& program) {
  std::vector<Node> nodes = program.nodes;
  for (std::size_t i = 0; i < program.count_inputs(); ++i) {
    nodes.push_back(make_load_node(static_cast<int>(i), program.operands[i]));
  }
  return intern(name, nodes);
}

TensorProgram::TensorProgram(std::string_view program_name, std::span<const Node> nodes)
    : name(program_name),
      program(make_program(nodes)),
      shapes(program),
      input_count(program.count_inputs()) {
  for (const Node& node : program.nodes) {
    if (node.opcode != Opcode::scalar && node.opcode != Opcode::exponent) continue;
    scalar_count = std::max<std::size_t>(scalar_count, get_slot(node) + 1);
  }
  if (!list_checks(program).empty()) {
    check_program = &intern(name, make_check_program(program, shapes));
  }
  for (std::size_t output = input_count; output < program.operands.size(); ++output) {
    std::vector<std::size_t>& models = layout_models.emplace_back();
    for (std::size_t input = 0; input < input_count; ++input) {
      const ProgramOperand& a = program.operands[input];
      const ProgramOperand& b = program.operands[output];
      if (a.rank == b.rank && a.axes == b.axes &&
          shapes.get_operand_extents(input) == shapes.get_operand_extents(output)) {
        models.push_back(input);
      }
    }
  }
}

const Plan& TensorProgram::get_plan(PlanOptions options) const {
  const auto is_match = [&](const CachedPlan& cached) { return cached.options == options; };
  const auto make_plan = [&] {
    return CachedPlan{options, partition_reductions(name, program, shapes, options)};
  };
  return plans_.find_or_insert(is_match, make_plan).plan;
}

}  // namespace tilewise::ir
