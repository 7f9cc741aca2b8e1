#include "program/program.h"

#include <algorithm>
#include <numeric>

#include "program/operations.h"
#include "program/passes.h"

namespace tilewise::ir {
namespace {

constexpr int kRankShift = 16;

std::uint32_t pack_dtype_and_rank(const ProgramOperand& operand) {
  return static_cast<std::uint32_t>(operand.dtype) | operand.rank << kRankShift;
}

int get_rank(const Node& node) {
  return static_cast<int>(node.fields[node.opcode == Opcode::load ? 1 : 2] >> kRankShift);
}

}  // namespace

Precision Program::get_precision() const {
  if (nodes[0].opcode == Opcode::precision) return static_cast<Precision>(nodes[0].fields[0]);
  const bool writes_float32 = std::ranges::any_of(operands, [](const ProgramOperand& operand) {
    return operand.is_written && operand.dtype == DType::float32;
  });
  return writes_float32 ? Precision::single : Precision::half;
}

int count_words(const Node& node, Precision precision) {
  if (node.opcode == Opcode::exponent) return sizeof(Exponent) / sizeof(Word);
  return precision == Precision::float64 ? 2 : 1;
}

int Program::count_scalar_words() const {
  const Precision precision = get_precision();
  int count = 0;
  for (const Node& node : nodes) {
    if (node.opcode != Opcode::scalar && node.opcode != Opcode::exponent) continue;
    count = std::max(count, get_slot(node) + count_words(node, precision));
  }
  return count;
}

std::size_t Program::count_inputs() const {
  return std::ranges::count(operands, true, &ProgramOperand::is_read);
}

NodeId Program::append(const Node& node) {
  nodes.push_back(node);
  return static_cast<NodeId>(nodes.size() - 1);
}

Program make_program(const Trace& trace) {
  return make_program(std::span(trace.nodes, trace.node_count));
}

Program make_program(std::span<const Node> nodes) {
  Program program{{}, {nodes.begin(), nodes.end()}};
  for (const Node& node : program.nodes) {
    if (node.opcode != Opcode::load && node.opcode != Opcode::store) continue;
    const std::size_t index = get_operand(node);
    program.operands.resize(std::max(program.operands.size(), index + 1));
    ProgramOperand& operand = program.operands[index];
    operand.dtype = get_dtype(node);
    operand.axes = node.axes;
    operand.rank = get_rank(node);
    (node.opcode == Opcode::load ? operand.is_read : operand.is_written) = true;
  }
  return simplify(program);
}

Program remove_effects(Program program) {
  for (Node& node : program.nodes) {
    if (node.opcode == Opcode::store || node.opcode == Opcode::check) node = make_literal_node(0);
  }
  return program;
}

Node make_precision_node(Precision precision) {
  return {Opcode::precision, Type::none, {static_cast<std::uint32_t>(precision)}};
}

Node make_literal_node(double value) {
  const auto halves = std::bit_cast<std::array<std::uint32_t, 2>>(value);
  return {Opcode::literal, Type::scalar, {halves[0], halves[1]}};
}

Node make_load_node(int index, const ProgramOperand& operand) {
  return {Opcode::load,
          Type::number,
          {static_cast<std::uint32_t>(index), pack_dtype_and_rank(operand)},
          operand.axes};
}

Node make_store_node(NodeId value, int index, const ProgramOperand& operand) {
  return {Opcode::store,
          Type::none,
          {value, static_cast<std::uint32_t>(index), pack_dtype_and_rank(operand)},
          operand.axes};
}

std::uint64_t hash_nodes(std::span<const Node> nodes) {
  const auto* const bytes = reinterpret_cast<const char*>(nodes.data());
  return std::hash<std::string_view>()({bytes, nodes.size_bytes()});
}

std::vector<NodeId> find_last_uses(const Program& program) {
  std::vector<NodeId> last_uses(program.nodes.size());
  std::iota(last_uses.begin(), last_uses.end(), 0);
  for (std::size_t id = 0; id < program.nodes.size(); ++id) {
    for (const NodeId argument : get_arguments(program.nodes[id])) last_uses[argument] = id;
  }
  return last_uses;
}

std::span<const NodeId> get_arguments(const Node& node) {
  return {node.fields.data(), get_operation(node.opcode).signature.argument_count};
}

std::span<NodeId> get_arguments(Node& node) {
  return {node.fields.data(), get_operation(node.opcode).signature.argument_count};
}

}  // namespace tilewise::ir
