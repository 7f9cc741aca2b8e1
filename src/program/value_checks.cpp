#include "program/value_checks.h"

#include <algorithm>
#include <limits>

#include "append_only_list.h"

namespace tilewise::ir {
namespace {

struct Message {
  std::uint32_t id;
  std::string text;
};

constinit detail::AppendOnlyList<Message> messages;
constinit std::atomic<std::uint32_t> message_count = 0;

/// Outputs the maximum of each check's values, or of ones, where its condition is false.
Program reduce_checks(const Program& program, const ShapeAnalysis& shapes, bool outputs_values) {
  Program result = remove_effects(program);
  result.operands.resize(program.count_inputs());
  const ProgramOperand output{outputs_values ? DType::float64 : DType::float32, false, true};
  const NodeId one = result.append(make_literal_node(1));
  const NodeId identity =
      result.append(make_literal_node(-std::numeric_limits<double>::infinity()));
  for (const Node& check : list_checks(program)) {
    const NodeId condition = check.fields[0];
    const NodeId value = check.fields[1];
    const NodeId failure =
        outputs_values ? value : result.append({Opcode::broadcast, Type::number, {one, value}});
    NodeId id = result.append({Opcode::select, Type::number, {condition, identity, failure}});
    const Axes axes = shapes.get_axes(condition) | shapes.get_axes(value);
    if (axes != 0) id = result.append({Opcode::reduce_max, Type::number, {id}, axes});
    result.append(make_store_node(id, static_cast<int>(result.operands.size()), output));
    result.operands.push_back(output);
  }
  return result;
}

}  // namespace

std::uint32_t intern_message(std::string_view message) {
  const auto is_match = [&](const Message& entry) { return entry.text == message; };
  const auto make_entry = [&] { return Message{message_count++, std::string(message)}; };
  return messages.find_or_insert(is_match, make_entry).id;
}

const std::string& get_message(const Node& check) {
  return messages.find([&](const Message& entry) { return entry.id == check.fields[2]; })->text;
}

std::vector<Node> list_checks(const Program& program) {
  std::vector<Node> checks;
  std::ranges::copy_if(program.nodes, std::back_inserter(checks),
                       [](const Node& node) { return node.opcode == Opcode::check; });
  return checks;
}

Program make_check_program(const Program& program, const ShapeAnalysis& shapes) {
  return reduce_checks(program, shapes, false);
}

Program make_diagnosis_program(const Program& program, const ShapeAnalysis& shapes) {
  return reduce_checks(program, shapes, true);
}

}  // namespace tilewise::ir
