#include "program/recorder.h"

#include "program/axes.h"
#include "thread_instance.h"

namespace tilewise::ir {

Recorder::Recorder(Precision precision) : trace_(detail::ThreadInstance<Trace, Program>::get()) {
  tracer_.emplace(trace_, Tracer::Constants::literals);
  record(make_precision_node(precision));
}

Axes Recorder::get_axes(NodeId id) {
  while (axes_.size() <= id) axes_.push_back(infer_axes(trace_.nodes[axes_.size()], axes_));
  return axes_[id];
}

NodeId Recorder::record_copy(Node node, std::span<const NodeId> new_ids) {
  for (NodeId& argument : get_arguments(node)) argument = new_ids[argument];
  return record(node);
}

Value Recorder::add_input(const ProgramOperand& operand) {
  return to_value(record(make_load_node(operand_count_++, operand)));
}

void Recorder::add_output(Value value, const ProgramOperand& operand) {
  record(make_store_node(value.id, operand_count_++, operand));
}

Value Recorder::reduce(Opcode opcode, Value value, Axes axes) {
  return axes == 0 ? value : to_value(record({opcode, Type::number, {value.id}, axes}));
}

NodeId Recorder::realign(NodeId id, Axes old_axes, Axes new_axes) {
  if (move_axes(get_axes(id), old_axes, new_axes) == get_axes(id)) return id;
  if (trace_.nodes[id].type == Type::boolean) {
    const Value number = select(to_mask(id), 1.0f, 0.0f);
    return (to_value(realign(number.id, old_axes, new_axes)) > 0.0f).id;
  }
  return record({Opcode::realign, Type::number, {id, old_axes, new_axes}});
}

NodeId Recorder::take_half(NodeId id, int half, Axes axis) {
  if ((get_axes(id) & axis) == 0) return id;
  if (trace_.nodes[id].type == Type::boolean) {
    const Value number = select(to_mask(id), 1.0f, 0.0f);
    return (to_value(take_half(number.id, half, axis)) > 0.0f).id;
  }
  return record({half == 0 ? Opcode::first_half : Opcode::second_half, Type::number, {id}, axis});
}

NodeId Recorder::join_with_zeros(NodeId id, int half, Axes axis, NodeId like) {
  if (trace_.nodes[id].type == Type::boolean) {
    const Value number = select(to_mask(id), 1.0f, 0.0f);
    return (to_value(join_with_zeros(number.id, half, axis, like)) > 0.0f).id;
  }
  const NodeId zero = Value(0).id;
  Node join{Opcode::join_halves, Type::number, {zero, zero}, axis};
  join.fields[half] = (get_axes(id) & axis) != 0 ? id : broadcast(to_value(id), to_value(like)).id;
  return record(join);
}

Program Recorder::finish() {
  tracer_.reset();
  return make_program(trace_);
}

}  // namespace tilewise::ir
