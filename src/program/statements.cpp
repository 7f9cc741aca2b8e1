#include "program/statements.h"

#include "program/operations.h"

namespace tilewise::ir {
namespace {

std::string name_variable(std::size_t id) { return 'v' + std::to_string(id); }

std::string format_argument(const Program& program, const Node& node, std::size_t index) {
  const NodeId id = node.fields[index];
  const bool needs_broadcast =
      program.nodes[id].type != get_operation(node.opcode).signature.arguments[index];
  return needs_broadcast ? "V(" + name_variable(id) + ')' : name_variable(id);
}

std::string format_operation(const Program& program, const Node& node) {
  const Operation& operation = get_operation(node.opcode);
  const std::size_t count = operation.signature.argument_count;
  const std::string symbol(operation.symbol);
  const auto argument = [&](std::size_t index) { return format_argument(program, node, index); };
  if (!symbol.empty()) {
    return count == 1 ? symbol + argument(0) : argument(0) + ' ' + symbol + ' ' + argument(1);
  }
  std::string text = std::string(operation.name) + '(';
  for (std::size_t i = 0; i < count; ++i) text += (i == 0 ? "" : ", ") + argument(i);
  return text + ')';
}

std::string format_literal(const Program& program, const Node& node) {
  const double value = get_literal_value(node);
  if (program.get_precision() == Precision::float64) {
    return "double_from_bits(" + std::to_string(std::bit_cast<std::uint64_t>(value)) + "ULL)";
  }
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return "float_from_bits(" + std::to_string(bits) + "U)";
}

std::string format_expression(const Program& program, const Node& node) {
  switch (node.opcode) {
    case Opcode::load:
      return "values[" + std::to_string(get_operand(node)) + ']';
    case Opcode::scalar:
      return (program.get_precision() == Precision::float64 ? "read_scalar<double>(scalars, "
                                                            : "read_scalar<float>(scalars, ") +
             std::to_string(get_slot(node)) + ')';
    case Opcode::exponent:
      return "read_scalar<Exponent>(scalars, " + std::to_string(get_slot(node)) + ')';
    case Opcode::literal:
      return format_literal(program, node);
    default:
      return format_operation(program, node);
  }
}

std::string format_statement(const Program& program, std::size_t id,
                             const FormatStore& format_store) {
  const Node& node = program.nodes[id];
  if (node.opcode == Opcode::store) {
    return format_store(get_operand(node), format_argument(program, node, 0));
  }
  if (node.opcode == Opcode::require) {
    return "if (__builtin_expect(!all(" + format_argument(program, node, 0) + "), 0)) return false";
  }
  return "const auto " + name_variable(id) + " = " + format_expression(program, node);
}

}  // namespace

std::string format_assignment(int operand, const std::string& value) {
  return "values[" + std::to_string(operand) + "] = " + value;
}

std::string generate_statements(const Program& program, const std::string& indent,
                                const FormatStore& format_store) {
  std::string text;
  for (std::size_t id = 0; id < program.nodes.size(); ++id) {
    if (program.nodes[id].opcode == Opcode::precision) continue;
    text += indent + format_statement(program, id, format_store) + ";\n";
  }
  return text;
}

}  // namespace tilewise::ir
