#include "program/differentiate.h"

#include <algorithm>

#include "program/axes.h"
#include "program/derivatives.h"
#include "program/dtypes.h"
#include "program/recorder.h"

namespace tilewise::ir {
namespace {

/// A tangent or a cotangent. It may have fewer axes than its node, and then broadcasts.
struct Term {
  Value value;
  /// Where the term is present. Elsewhere it is exactly 0, whatever `value` is. Carrying the mask
  /// along keeps the NaN derivative of a branch that `select` did not take out of the result.
  std::optional<Mask> mask = std::nullopt;
  bool is_zeroed = false;  // Whether `value` is 0 outside the mask.
};

using OptionalTerm = std::optional<Term>;

Value apply_mask(const Term& term) {
  return term.mask && !term.is_zeroed ? select(*term.mask, term.value, 0.0f) : term.value;
}

void accumulate(OptionalTerm& total, const OptionalTerm& term) {
  if (!term) return;
  if (!total) return void(total = term);
  const Value left = apply_mask(*total);
  Term sum{left + apply_mask(*term), std::nullopt, true};
  if (total->mask && term->mask) sum.mask = *total->mask | *term->mask;
  total = sum;
}

/// Which half, 0 or 1, a half takes or a join's argument `index` is.
int get_half(const Node& node, std::size_t index) {
  return node.opcode == Opcode::second_half ? 1 : static_cast<int>(index);
}

/// What both modes share. It starts by recording the Program's inputs and values.
class Differentiation {
 public:
  explicit Differentiation(const Program& program) : recorder(program.get_precision()) {
    for (const ProgramOperand& operand : program.operands) {
      if (operand.is_read) inputs.push_back(recorder.add_input(operand).id);
    }
    outputs.resize(program.operands.size() - inputs.size());
    std::vector<NodeId> new_ids;
    for (const Node& node : program.nodes) {
      if (node.opcode == Opcode::store) {
        outputs[get_operand(node) - inputs.size()] = new_ids[node.fields[0]];
      }
      if (node.opcode == Opcode::load || node.type == Type::none) {
        new_ids.push_back(node.opcode == Opcode::load ? inputs[get_operand(node)] : 0);
      } else {
        new_ids.push_back(recorder.record_copy(node, new_ids));
      }
    }
    terms.resize(1 + std::max(std::ranges::max(new_ids), inputs.empty() ? 0 : inputs.back()));
  }

  const Node& get_node(NodeId id) const { return recorder.get_trace().nodes[id]; }

  /// `term` times the partial derivative of node `id` by one argument, before any summation.
  OptionalTerm apply_rule(NodeId id, std::size_t index, Term term) {
    const Node& node = get_node(id);
    switch (node.opcode) {
      case Opcode::select: {
        const Mask taken = index == 1 ? to_mask(node.fields[0]) : !to_mask(node.fields[0]);
        return Term{term.value, term.mask ? *term.mask & taken : taken};
      }
      case Opcode::broadcast:
        return index == 0 ? OptionalTerm(term) : std::nullopt;
      case Opcode::first_half:
      case Opcode::second_half:
      case Opcode::join_halves:
      case Opcode::realign:
      case Opcode::reduce_sum:
        return term;
      case Opcode::reduce_max: {  // Equal maxima share the derivative equally.
        const Value is_max = select(to_value(node.fields[0]) == to_value(id), 1.0f, 0.0f);
        const Value tie_count = recorder.reduce(Opcode::reduce_sum, is_max, node.axes);
        const Value share = term.value / tie_count;
        return Term{share * is_max, term.mask};
      }
      default:
        return apply_table_rule(id, index, term);
    }
  }

  /// Sums over `axes`, which are among those of node `id`.
  Term sum_term(const Term& term, NodeId id, Axes axes) {
    Term result = term;
    const Axes mask_axes = term.mask ? recorder.get_axes(term.mask->id) & axes : 0;
    if (term.mask && mask_axes != 0) {
      const Value is_present = select(*term.mask, 1.0f, 0.0f);
      const Mask has_any = recorder.reduce(Opcode::reduce_max, is_present, mask_axes) > 0.0f;
      result = {apply_mask(term), has_any, true};
    }
    const Axes varying_axes = recorder.get_axes(result.value.id) & axes;
    result.value = sum_value(result.value, varying_axes);
    if (const Axes constant_axes = axes & ~varying_axes; constant_axes != 0) {
      result.value *= recorder.reduce(Opcode::count, to_value(id), constant_axes);
    }
    return result;
  }

  Term realign_term(Term term, Axes old_axes, Axes new_axes) {
    term.value = to_value(recorder.realign(term.value.id, old_axes, new_axes));
    if (term.mask) term.mask = to_mask(recorder.realign(term.mask->id, old_axes, new_axes));
    return term;
  }

  /// For a half or a join: the half of `term`, which has the extent of the whole.
  Term halve_term(Term term, NodeId id, std::size_t index) {
    const Node& node = get_node(id);
    const int half = get_half(node, index);
    term.value = to_value(recorder.take_half(term.value.id, half, node.axes));
    if (term.mask) term.mask = to_mask(recorder.take_half(term.mask->id, half, node.axes));
    return term;
  }

  /// The transpose of halve_term.
  Term join_term(Term term, NodeId id, std::size_t index) {
    const Node& node = get_node(id);
    const auto join = [&, like = record_half_shape(id)](NodeId half) {
      return recorder.join_with_zeros(half, get_half(node, index), node.axes, like);
    };
    term.value = to_value(join(term.value.id));
    if (term.mask) term.mask = to_mask(join(term.mask->id));
    return term;
  }

  /// For a half or a join: a node that has the shape of a half.
  NodeId record_half_shape(NodeId id) {
    return is_half(get_node(id)) ? id : recorder.take_half(id, 0, get_node(id).axes);
  }

  /// Outputs the term of node `id`, if it has one.
  bool add_result(NodeId id, const ProgramOperand& operand) {
    const OptionalTerm& term = terms[id];
    if (!term || !is_floating(operand.dtype)) return false;
    Value value = apply_mask(*term);
    if (recorder.get_axes(value.id) != operand.axes) {
      value = record<Value>(Opcode::broadcast, value, to_value(id));
    }
    recorder.add_output(value, operand);
    return true;
  }

  Recorder recorder;
  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;
  std::vector<OptionalTerm> terms;  // For each node of the Program's values.

 private:
  /// A last factor or divisor that is constant along `axes` is applied once, after the sum.
  Value sum_value(Value value, Axes axes) {
    std::vector<Node> outer_nodes;
    for (; axes != 0; value = to_value(outer_nodes.back().fields[0])) {
      const Node& node = get_node(value.id);
      const bool is_scaling = node.opcode == Opcode::multiply || node.opcode == Opcode::divide;
      const bool is_constant = is_scaling && (recorder.get_axes(node.fields[1]) & axes) == 0;
      if (!is_constant && node.opcode != Opcode::negate) break;
      outer_nodes.push_back(node);
    }
    NodeId sum = recorder.reduce(Opcode::reduce_sum, value, axes).id;
    for (; !outer_nodes.empty(); outer_nodes.pop_back()) {
      outer_nodes.back().fields[0] = sum;
      sum = recorder.record(outer_nodes.back());
    }
    return to_value(sum);
  }

  OptionalTerm apply_table_rule(NodeId id, std::size_t index, const Term& term) const {
    const Node& node = get_node(id);
    const DerivativeRule rule = get_operation(node.opcode).derivative;
    if (rule == nullptr) return std::nullopt;
    std::vector<Value> arguments;
    for (const NodeId argument : get_arguments(node)) arguments.push_back(to_value(argument));
    const Tangent value = rule({arguments, to_value(id), index, term.value, recorder.get_trace()});
    if (!value) return std::nullopt;
    return Term{*value, term.mask, term.is_zeroed && value->id == term.value.id};
  }
};

/// Which of the first `node_count` nodes are numbers computed from any of `sources`.
std::vector<bool> find_dependent_nodes(const Trace& trace, std::size_t node_count,
                                       std::span<const NodeId> sources) {
  std::vector<bool> is_dependent(node_count);
  for (const NodeId id : sources) is_dependent[id] = true;
  for (NodeId id = 0; id < node_count; ++id) {
    if (trace.nodes[id].type != Type::number) continue;
    for (const NodeId argument : get_arguments(trace.nodes[id])) {
      if (is_dependent[argument]) is_dependent[id] = true;
    }
  }
  return is_dependent;
}

}  // namespace

Derivative differentiate_forward(const Program& program, const Selection& has_tangent) {
  Differentiation state(program);
  auto& [recorder, inputs, outputs, tangents] = state;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (has_tangent[i]) tangents[inputs[i]] = Term{recorder.add_input(program.operands[i])};
  }
  for (NodeId id = 0; id < tangents.size(); ++id) {
    const Node& node = state.get_node(id);
    OptionalTerm& tangent = tangents[id];
    for (std::size_t index = 0; index < get_arguments(node).size(); ++index) {
      const OptionalTerm& term = tangents[node.fields[index]];
      if (!term) continue;
      if (is_half(node)) {
        tangent = state.halve_term(*term, id, index);
      } else if (node.opcode == Opcode::join_halves) {
        accumulate(tangent, state.join_term(*term, id, index));
      } else {
        accumulate(tangent, state.apply_rule(id, index, *term));
      }
    }
    if (!tangent) continue;
    if (is_reduction(node)) {
      tangent = state.sum_term(*tangent, node.fields[0], node.axes);
    } else if (node.opcode == Opcode::realign) {
      tangent = state.realign_term(*tangent, get_old_axes(node), get_new_axes(node));
    }
  }
  Selection has_result;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    has_result.push_back(state.add_result(outputs[i], program.operands[inputs.size() + i]));
  }
  return {recorder.finish(), has_result};
}

Derivative differentiate_reverse(const Program& program, const Selection& needs_gradient,
                                 const Selection& has_cotangent) {
  Differentiation state(program);
  auto& [recorder, inputs, outputs, cotangents] = state;
  std::vector<NodeId> sources;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (needs_gradient[i]) sources.push_back(inputs[i]);
  }
  const auto is_needed = find_dependent_nodes(recorder.get_trace(), cotangents.size(), sources);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!has_cotangent[i]) continue;
    const Term cotangent{recorder.add_input(program.operands[inputs.size() + i])};
    if (is_needed[outputs[i]]) accumulate(cotangents[outputs[i]], cotangent);
  }
  for (auto id = static_cast<NodeId>(cotangents.size()); id-- > 0;) {
    const Node& node = state.get_node(id);
    const OptionalTerm& cotangent = cotangents[id];
    for (std::size_t index = 0; cotangent && index < get_arguments(node).size(); ++index) {
      const NodeId argument = node.fields[index];
      OptionalTerm term =
          is_needed[argument] ? state.apply_rule(id, index, *cotangent) : std::nullopt;
      if (!term) continue;
      if (node.opcode == Opcode::realign) {
        term = state.realign_term(*term, get_new_axes(node), get_old_axes(node));
      } else if (is_half(node)) {
        term = state.join_term(*term, id, index);
      } else {
        const bool is_join = node.opcode == Opcode::join_halves;
        if (is_join) term = state.halve_term(*term, id, index);
        term = state.sum_term(*term, is_join ? state.record_half_shape(id) : id,
                              recorder.get_axes(id) & ~recorder.get_axes(argument));
      }
      accumulate(cotangents[argument], term);
    }
  }
  Selection has_result;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    has_result.push_back(state.add_result(inputs[i], program.operands[i]));
  }
  return {recorder.finish(), has_result};
}

}  // namespace tilewise::ir
