#include "program/residuals.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "program/axes.h"
#include "program/extents.h"
#include "program/schedule.h"
#include "tilewise/formula.h"

namespace tilewise::ir {
namespace {

using NodeSet = std::set<NodeId>;
using NodeOperands = std::map<NodeId, std::size_t>;

/// For each node of a derivative: the equal node of the original Program, if there is one.
using Origins = std::vector<std::optional<NodeId>>;

/// What a node needs of an argument. A search for one of these also follows the earlier ones.
enum class Need { value, derivative, shape };

Need get_need(const Node& node, std::size_t index) {
  switch (node.opcode) {
    case Opcode::count:
    case Opcode::column_index:
    case Opcode::random_uniform:
      return index == 0 ? Need::shape : Need::value;
    case Opcode::broadcast:
      return index == 0 ? Need::value : Need::shape;
    case Opcode::with_derivative:
      return index == 0 ? Need::value : Need::derivative;
    default:
      return Need::value;
  }
}

Origins find_origins(const Program& program, const Program& derivative) {
  const auto make_key = [](const Node& node) {
    return std::tuple(node.opcode, node.axes, node.fields);
  };
  std::map<decltype(make_key(Node{})), NodeId> ids;
  for (NodeId id = 0; id < program.nodes.size(); ++id) ids[make_key(program.nodes[id])] = id;
  Origins origins;
  for (Node node : derivative.nodes) {
    // No node of `program` has the argument kMaxNodes.
    for (NodeId& argument : get_arguments(node)) argument = origins[argument].value_or(kMaxNodes);
    const auto entry = ids.find(make_key(node));
    origins.push_back(entry != ids.end() ? std::optional(entry->second) : std::nullopt);
  }
  return origins;
}

/// The reverse derivatives that together need whatever one for any set of cotangents needs.
class BackwardAnalysis {
 public:
  BackwardAnalysis(const Program& program, const Selection& needs_gradient) {
    const std::size_t output_count = program.operands.size() - program.count_inputs();
    const auto add_derivative = [&](const Selection& has_cotangent) {
      derivatives_.push_back(differentiate_reverse(program, needs_gradient, has_cotangent).program);
      origins_.push_back(find_origins(program, derivatives_.back()));
    };
    add_derivative(Selection(output_count, true));
    for (std::size_t i = 0; i < output_count && output_count > 1; ++i) {
      Selection has_cotangent(output_count);
      has_cotangent[i] = true;
      add_derivative(has_cotangent);
    }
  }

  /// Those of `available` that they need, when they compute none of `available` themselves.
  NodeSet find_needed_nodes(const NodeSet& available, Need need) const {
    NodeSet needed;
    for (std::size_t i = 0; i < derivatives_.size(); ++i) {
      const std::vector<Node>& nodes = derivatives_[i].nodes;
      std::vector<bool> is_needed(nodes.size());
      for (std::size_t id = nodes.size(); id-- > 0;) {
        if (!is_needed[id] && nodes[id].type != Type::none) continue;
        if (const auto origin = origins_[i][id]; origin && available.contains(*origin)) {
          needed.insert(*origin);
          continue;
        }
        for (std::size_t index = 0; index < get_arguments(nodes[id]).size(); ++index) {
          if (get_need(nodes[id], index) <= need) is_needed[nodes[id].fields[index]] = true;
        }
      }
    }
    return needed;
  }

 private:
  std::vector<Program> derivatives_;
  std::vector<Origins> origins_;
};

/// The node that computes the value of node `id`, which may be an identity that keeps the shape.
NodeId skip_identities(const Program& program, const ShapeAnalysis& shapes, NodeId id) {
  const Node& node = program.nodes[id];
  if (!is_identity(node) || shapes.get_axes(node.fields[0]) != shapes.get_axes(id)) return id;
  return skip_identities(program, shapes, node.fields[0]);
}

NodeSet find_marked_nodes(const Program& program, const ShapeAnalysis& shapes) {
  NodeSet marked;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (program.nodes[id].opcode != Opcode::save) continue;
    const NodeId value = skip_identities(program, shapes, id);
    if (program.nodes[value].type == Type::number) marked.insert(value);
  }
  return marked;
}

/// The inputs and the marked results. Autograd can differentiate through all of these.
NodeOperands find_operand_nodes(const Program& program, const ShapeAnalysis& shapes,
                                const NodeSet& marked, const Selection& needs_gradient) {
  const Selection has_derivative = differentiate_forward(program, needs_gradient).has_result;
  NodeOperands operands;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    if (node.opcode == Opcode::load) operands.emplace(id, get_operand(node));
    if (node.opcode != Opcode::store) continue;
    const NodeId value = skip_identities(program, shapes, node.fields[0]);
    if (marked.contains(value) && has_derivative[get_operand(node) - program.count_inputs()]) {
      operands.emplace(value, get_operand(node));
    }
  }
  return operands;
}

void add_residual_output(Program& program, NodeId id, Axes axes) {
  const DType dtype =
      program.get_precision() == Precision::float64 ? DType::float64 : DType::float32;
  const ProgramOperand operand{dtype, false, true, axes, static_cast<int>(std::bit_width(axes))};
  program.nodes.push_back(make_store_node(id, static_cast<int>(program.operands.size()), operand));
  program.operands.push_back(operand);
}

}  // namespace

ReverseSplit::ReverseSplit(const Program& program, Selection needs_gradient)
    : forward(program), program_(program), needs_gradient_(std::move(needs_gradient)) {
  const ShapeAnalysis shapes(program);
  const BackwardAnalysis backward(program, needs_gradient_);
  NodeSet candidates = find_marked_nodes(program, shapes);
  const NodeOperands operands = find_operand_nodes(program, shapes, candidates, needs_gradient_);
  NodeSet operand_nodes;
  for (const auto& [id, operand] : operands) operand_nodes.insert(id);
  candidates.insert(operand_nodes.begin(), operand_nodes.end());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (is_reduction(program.nodes[id])) candidates.insert(id);
  }

  // What the differentiable form reads is enough for the other form too, without any residual.
  for (const NodeId id : backward.find_needed_nodes(operand_nodes, Need::derivative)) {
    node_operands_[id] = operands.at(id);
  }
  NodeSet residuals = backward.find_needed_nodes(candidates, Need::value);
  std::erase_if(residuals, [&](NodeId id) { return operands.contains(id); });
  // More could exceed the limit on the operands of a pass.
  if (program.operands.size() + residuals.size() > kMaxArrays) residuals.clear();
  for (const NodeId id : residuals) {
    node_operands_[id] = forward.operands.size();
    add_residual_output(forward, id, shapes.get_axes(id));
  }
  for (const auto& [id, operand] : node_operands_) saved_operands.push_back(operand);
  std::ranges::sort(saved_operands);

  std::erase_if(operand_nodes, [&](NodeId id) {
    return program.nodes[id].opcode != Opcode::load && !node_operands_.contains(id);
  });
  for (const NodeId id : backward.find_needed_nodes(operand_nodes, Need::shape)) {
    if (node_operands_.emplace(id, operands.at(id)).second) shape_inputs.push_back(operands.at(id));
  }
}

Derivative ReverseSplit::make_backward(const Selection& has_cotangent) const {
  return make_derivative(has_cotangent, forward.operands.size());
}

Derivative ReverseSplit::make_differentiable_backward(const Selection& has_cotangent) const {
  return make_derivative(has_cotangent, program_.operands.size());
}

/// It reads only from the first `operand_count` operands of `forward`.
Derivative ReverseSplit::make_derivative(const Selection& has_cotangent,
                                         std::size_t operand_count) const {
  const auto [whole, has_result] = differentiate_reverse(program_, needs_gradient_, has_cotangent);
  const Origins origins = find_origins(program_, whole);
  std::vector<Node> nodes{make_precision_node(program_.get_precision())};
  int new_operand_count = 0;
  const auto add_input = [&](const ProgramOperand& operand) {
    nodes.push_back(make_load_node(new_operand_count++, operand));
    return static_cast<NodeId>(nodes.size() - 1);
  };
  std::map<std::size_t, NodeId> loads;  // By operand of `forward`.
  for (const std::size_t i : saved_operands) loads[i] = add_input(forward.operands[i]);
  for (const std::size_t i : shape_inputs) loads[i] = add_input(forward.operands[i]);
  std::map<std::size_t, NodeId> cotangents;  // By operand of `whole`.
  for (std::size_t i = program_.count_inputs(); i < whole.count_inputs(); ++i) {
    cotangents[i] = add_input(whole.operands[i]);
  }

  std::vector<NodeId> new_ids;
  for (NodeId id = 0; id < whole.nodes.size(); ++id) {
    Node node = whole.nodes[id];
    const auto entry = node_operands_.find(origins[id].value_or(kMaxNodes));
    if (entry != node_operands_.end() && entry->second < operand_count) {
      new_ids.push_back(loads.at(entry->second));
    } else if (node.opcode == Opcode::load) {
      // An input that is not passed has only uses that make_program removes.
      new_ids.push_back(origins[id] ? 0 : cotangents.at(get_operand(node)));
    } else {
      for (NodeId& argument : get_arguments(node)) argument = new_ids[argument];
      if (node.opcode == Opcode::store) {
        node =
            make_store_node(node.fields[0], new_operand_count++, whole.operands[get_operand(node)]);
      }
      new_ids.push_back(static_cast<NodeId>(nodes.size()));
      nodes.push_back(node);
    }
  }
  return {make_program(nodes), has_result};
}

}  // namespace tilewise::ir
