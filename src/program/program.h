// The Program: a formula as a list of SSA nodes. Every engine runs one, and passes transform it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/program/trace.h"

namespace tilewise::ir {

struct ProgramOperand {
  DType dtype = DType::float32;
  bool is_read = false;
  bool is_written = false;
  Axes axes = 0;  // Those whose extent is not 1. Only a tensor Program has these two.
  int rank = 0;
};

/// How accurate arithmetic is.
enum class Precision {
  half,     // float32, with functions that are only as accurate as a 16-bit result needs.
  single,   // float32.
  float64,  // Each scalar takes two words, and there is no exponent.
};

/// Loads come first and stores last, so an operand may be both read and written.
struct Program {
  std::vector<ProgramOperand> operands;
  std::vector<Node> nodes;

  /// That of its first node, if that is a `precision`. Or else what its widest result needs.
  Precision get_precision() const;

  /// How many words of scalars it reads.
  int count_scalar_words() const;

  std::size_t count_inputs() const;

  NodeId append(const Node& node);
};

/// The simplified Program of a trace.
Program make_program(const Trace& trace);
Program make_program(std::span<const Node> nodes);

/// Each store and check becomes a literal that nothing uses, so every node keeps its id.
Program remove_effects(Program program);

Node make_precision_node(Precision precision);
Node make_literal_node(double value);
Node make_load_node(int index, const ProgramOperand& operand);
Node make_store_node(NodeId value, int index, const ProgramOperand& operand);

std::uint64_t hash_nodes(std::span<const Node> nodes);

/// For each node, the last node that uses it, or else itself.
std::vector<NodeId> find_last_uses(const Program& program);

std::span<const NodeId> get_arguments(const Node& node);
std::span<NodeId> get_arguments(Node& node);

/// Of a load or a store.
inline int get_operand(const Node& node) {
  return static_cast<int>(node.fields[node.opcode == Opcode::load ? 0 : 1]);
}
inline DType get_dtype(const Node& node) {
  return static_cast<DType>(node.fields[node.opcode == Opcode::load ? 1 : 2] & 0xffff);
}

/// Of a scalar or an exponent.
inline int get_slot(const Node& node) { return static_cast<int>(node.fields[0]); }

/// Of a scalar or an exponent.
int count_words(const Node& node, Precision precision);

inline double get_literal_value(const Node& node) {
  return __builtin_bit_cast(double, node.fields[0] | std::uint64_t{node.fields[1]} << 32);
}

/// Of a scalar or a literal. T is double in float64 precision.
template <class T = float>
T get_scalar_value(const Node& node, const Word* scalars) {
  if (node.opcode == Opcode::literal) return static_cast<T>(get_literal_value(node));
  return read_scalar<T>(scalars, get_slot(node));
}

/// Whether it has one value for the whole call.
inline bool is_uniform(const Node& node) {
  return node.type == Type::scalar || node.type == Type::exponent;
}

}  // namespace tilewise::ir
