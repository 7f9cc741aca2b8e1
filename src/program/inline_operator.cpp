#include "program/inline_operator.h"

#include <utility>

#include "program/axes.h"
#include "program/dtypes.h"
#include "program/operand_info.h"
#include "program/parameters.h"
#include "program/step.h"
#include "program/trace_operator.h"

namespace tilewise::ir {
namespace {

Expression inline_node(Builder& builder, const Node& node, const Trace& trace,
                       std::span<const Expression> expressions) {
  if (node.opcode == Opcode::exponent) {
    const auto exponent = read_scalar<Exponent>(trace.scalars, get_slot(node));
    return builder.add_scalar(double{exponent.high} + exponent.low);
  }
  if (node.opcode == Opcode::literal) return builder.add_scalar(get_literal_value(node));
  if (node.opcode == Opcode::scalar)
    return builder.add_scalar(trace.unrounded_scalars[get_slot(node)]);
  if (takes_axes(node.opcode)) {
    AxisList axes;
    axes.from_last = node.axes;
    axes.from_first = static_cast<Axes>(node.fields[2]);
    return builder.reduce(node.opcode, expressions[node.fields[0]], axes, node.fields[1] != 0);
  }
  const Expression& first = expressions[node.fields[0]];
  const int dim = static_cast<int>(node.fields[2]);
  if (node.opcode == Opcode::cast) return builder.cast(first, static_cast<DType>(node.fields[1]));
  if (node.opcode == Opcode::unsqueeze) return builder.unsqueeze(first, dim);
  if (node.opcode == Opcode::squeeze) return builder.squeeze(first, dim);
  if (is_half(node)) return builder.take_half(node.opcode, first, dim);
  if (node.opcode == Opcode::join_halves) {
    return builder.join_halves(first, expressions[node.fields[1]], dim);
  }
  if (node.opcode == Opcode::check) {
    const auto* const message =
        read_scalar<const char*>(trace.scalars, static_cast<int>(node.fields[2]));
    return builder.add_check(first, expressions[node.fields[1]], message);
  }
  std::array<Expression, 3> arguments;
  std::size_t count = 0;
  for (const NodeId id : get_arguments(node)) arguments[count++] = expressions[id];
  return builder.apply(node.opcode, std::span(arguments).first(count));
}

const Trace& trace_formula(const Builder& builder, const detail::Operator& op, const void* params,
                           std::span<const Expression> values) {
  std::array<DType, kMaxOperands> dtypes;
  for (std::size_t i = 0; i < values.size(); ++i) {
    dtypes[i] = values[is_read(op.operands[i].role) ? i : 0].get_dtype();
  }
  if (!op.is_tensor_operator) return trace_operator(op, params, dtypes.data());

  std::vector<RecordedOperand> operands;
  operands.reserve(values.size());  // So that they never move.
  std::array<const OperandInfo*, kMaxArrays> pointers{};
  for (std::size_t i = 0; i < values.size() && is_read(op.operands[i].role); ++i) {
    pointers[i] = &operands.emplace_back(op.name, op.operands[i].name, builder, values[i]);
  }
  if (!op.promotes_integers && !is_floating(dtypes[0])) {
    operands[0].reject_dtype("be floating-point");
  }
  return trace_operator(op, params, dtypes.data(), pointers.data());
}

void inline_formula(Builder& builder, const detail::Operator& op, const void* params,
                    std::span<Expression> values, bool is_whole_formula) {
  const Trace& trace = trace_formula(builder, op, params, values);
  std::vector<Expression> expressions;
  expressions.reserve(trace.node_count);
  for (const Node& node : std::span(trace.nodes, trace.node_count)) {
    if (node.opcode == Opcode::store) {
      expressions.push_back(values[get_operand(node)] = expressions[node.fields[0]]);
    } else if (node.opcode == Opcode::load) {
      const Expression& value = values[get_operand(node)];
      expressions.push_back(value.is_omitted() ? builder.add_scalar(0) : value);
    } else if (node.opcode == Opcode::save && !is_whole_formula) {
      expressions.push_back(expressions[node.fields[0]]);
    } else {
      expressions.push_back(inline_node(builder, node, trace, expressions));
    }
  }

  // An elementwise formula's results have the shape of all its operands, used or not.
  if (!trace.is_elementwise) return;
  std::optional<Expression> operands;
  for (int id = 0; id < trace.node_count; ++id) {
    if (trace.nodes[id].opcode != Opcode::load) continue;
    operands = operands ? builder.apply(Opcode::broadcast, std::array{*operands, expressions[id]})
                        : expressions[id];
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!operands || !is_written(op.operands[i].role)) continue;
    values[i] = builder.apply(Opcode::broadcast, std::array{values[i], *operands});
  }
}

/// The operands are the variable, the state, the gradient and the output.
void inline_step(Builder& builder, const detail::Operator& op, const void* params,
                 std::span<Expression> values) {
  const Step step = detail::get_step(op, params);
  const std::size_t gradient = values.size() - 2;
  const std::vector<Expression> targets(values.begin(), values.end() - 2);
  values[gradient] = scale_gradient(builder, step, values[gradient]);
  inline_formula(builder, op, params, values, false);
  values.front() = values.back();
  round_results(builder, step, targets, values.first(gradient));
  values.back() = std::exchange(values.front(), targets.front());
}

}  // namespace

void inline_operator(Builder& builder, const detail::Operator& op, const void* params,
                     std::span<Expression> values, bool is_whole_formula) {
  detail::check_parameters(op, params);
  if (!op.step_offset) return inline_formula(builder, op, params, values, is_whole_formula);
  inline_step(builder, op, params, values);
}

void record_operator_call(Builder& builder, const detail::Operator& op, const void* params,
                          std::span<const Expression> inputs) {
  std::vector<Expression> values(inputs.begin(), inputs.end());
  values.resize(op.operands.size());
  inline_operator(builder, op, params, values, true);
  if (op.is_tensor_operator) builder.allow_half_precision();
  const auto replace = [&](const Expression& input, const Expression& value) {
    builder.add_output(builder.assign(input, value), input.get_dtype());
  };
  for (const Expression& output : std::span(values).subspan(inputs.size())) {
    if (op.operands[0].role == Role::variable) {
      replace(inputs[0], output);
    } else {
      builder.add_output(output, builder.get_result_dtype(output));
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (op.operands[i].role == Role::state) replace(inputs[i], values[i]);
  }
}

}  // namespace tilewise::ir
