#include "program/validate.h"

#include <algorithm>

#include "program/axes.h"
#include "program/dtypes.h"
#include "program/operations.h"
#include "throw_error.h"

namespace tilewise::ir {
namespace {

bool has_valid_arguments(const Program& program, NodeId id) {
  const Node& node = program.nodes[id];
  const Signature& signature = get_operation(node.opcode).signature;
  for (std::size_t i = 0; i < signature.argument_count; ++i) {
    if (node.fields[i] >= id) return false;
    const Node& argument = program.nodes[node.fields[i]];
    const Type expected = signature.arguments[i];
    const bool is_valid = expected == Type::scalar
                              ? argument.opcode == Opcode::scalar
                              : argument.type == expected ||
                                    (expected == Type::number && argument.type == Type::scalar);
    if (!is_valid) return false;
  }
  return true;
}

bool has_valid_immediates(const Program& program, const Node& node, std::span<const Axes> axes) {
  const Axes argument_axes = get_arguments(node).empty() ? 0 : axes[node.fields[0]];
  switch (node.opcode) {
    case Opcode::load:
      return program.operands[get_operand(node)].is_read;
    case Opcode::store:
      return node.axes == argument_axes &&
             (is_floating(get_dtype(node)) || get_dtype(node) == DType::boolean);
    case Opcode::scalar:
    case Opcode::exponent:
      return node.fields[0] < kMaxScalarWords;
    case Opcode::precision:
      return axes.empty();
    case Opcode::reduce_sum:
    case Opcode::reduce_max:
    case Opcode::count:
      return node.axes != 0 && (node.axes & ~argument_axes) == 0;
    case Opcode::column_index:
      return has_axis(argument_axes, 0);
    case Opcode::first_half:
    case Opcode::second_half:
      return std::has_single_bit(node.axes) && (node.axes & argument_axes) != 0;
    case Opcode::join_halves:
      return std::has_single_bit(node.axes);
    case Opcode::realign:
      return (argument_axes & ~get_old_axes(node)) == 0 &&
             std::popcount(get_old_axes(node)) == std::popcount(get_new_axes(node));
    case Opcode::check:
    case Opcode::random_uniform:
    case Opcode::broadcast:
      return true;
    default:
      return node.opcode != Opcode::require && !is_shape_operation(node.opcode);
  }
}

}  // namespace

void validate_tensor_program(const Program& program) {
  if (program.nodes.empty() || program.nodes[0].opcode != Opcode::precision) {
    detail::throw_error<ValueError>("Program", "the first node must be a precision");
  }
  const std::size_t input_count = program.count_inputs();
  std::size_t next_output = input_count;
  std::vector<Axes> axes;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    const bool is_in_order =
        node.opcode != Opcode::store || std::size_t(get_operand(node)) == next_output++;
    if (!is_in_order || !has_valid_arguments(program, id) ||
        !has_valid_immediates(program, node, axes)) {
      detail::throw_error<ValueError>("Program", "node ", id, " has an invalid argument");
    }
    axes.push_back(infer_axes(node, axes));
  }
  for (std::size_t i = 0; i < program.operands.size(); ++i) {
    const ProgramOperand& operand = program.operands[i];
    if (operand.is_read != (i < input_count) || operand.is_read == operand.is_written ||
        i >= next_output) {
      detail::throw_error<ValueError>("Program", "operand ", i,
                                      " must be an input, or else an output that is stored once");
    }
  }
}

}  // namespace tilewise::ir
