#include "program/batch.h"

#include <algorithm>

#include "program/axes.h"
#include "program/recorder.h"
#include "throw_error.h"
#include "tilewise/tensor_view.h"

namespace tilewise::ir {
namespace {

/// The first axis before all that the Program has.
int find_batch_axis(const Program& program) {
  Axes axes = 0;
  for (const ProgramOperand& operand : program.operands) axes |= get_all_axes(operand.rank);
  for (const Node& node : program.nodes) {
    if (node.opcode == Opcode::join_halves) axes |= node.axes;
    if (node.opcode == Opcode::realign) axes |= get_old_axes(node) | get_new_axes(node);
  }
  const auto axis = static_cast<int>(std::bit_width(axes));
  if (axis == kMaxRank) {
    detail::throw_error<ValueError>("vmap", "the batch axis exceeds the limit of rank ", kMaxRank);
  }
  return axis;
}

ProgramOperand add_first_axis(ProgramOperand operand) {
  operand.axes |= 1 << operand.rank++;
  return operand;
}

}  // namespace

Program add_batch_axis(const Program& program, const Selection& is_batched) {
  const auto batch = static_cast<Axes>(1 << find_batch_axis(program));
  Recorder recorder(program.get_precision());
  std::vector<NodeId> inputs;
  NodeId batched_input = 0;
  for (std::size_t i = 0; i < is_batched.size(); ++i) {
    const ProgramOperand& operand = program.operands[i];
    const ProgramOperand input = is_batched[i] ? add_first_axis(operand) : operand;
    inputs.push_back(recorder.add_input(input).id);
    if (!is_batched[i]) continue;
    batched_input = inputs[i] = recorder.realign(inputs[i], input.axes, operand.axes | batch);
  }
  // Only its shape is used, so it is never computed.
  const Value batch_shape = recorder.reduce(Opcode::reduce_sum, to_value(batched_input),
                                            recorder.get_axes(batched_input) & ~batch);

  std::vector<NodeId> new_ids;
  for (Node node : program.nodes) {
    if (node.opcode == Opcode::realign) {
      node.fields = {node.fields[0], node.fields[1] | batch, node.fields[2] | batch};
    }
    const bool is_load = node.opcode == Opcode::load;
    if (node.opcode == Opcode::store) {
      const ProgramOperand& operand = program.operands[get_operand(node)];
      const ProgramOperand output = add_first_axis(operand);
      const auto value =
          record<Value>(Opcode::broadcast, to_value(new_ids[node.fields[0]]), batch_shape);
      recorder.add_output(to_value(recorder.realign(value.id, operand.axes | batch, output.axes)),
                          output);
    }
    if (is_load || node.opcode == Opcode::store || node.opcode == Opcode::precision) {
      new_ids.push_back(is_load ? inputs[get_operand(node)] : 0);
    } else {
      new_ids.push_back(recorder.record_copy(node, new_ids));
    }
  }
  return recorder.finish();
}

}  // namespace tilewise::ir
