#include "program/passes.h"

#include <algorithm>
#include <unordered_map>

#include "program/operations.h"
#include "thread_instance.h"

namespace tilewise::ir {
namespace {

/// Calls replace(node, nodes) for each node, whose arguments then index `nodes`. That appends any
/// number of nodes, and returns the one that takes its place.
template <class Replace>
Program rewrite(const Program& program, Replace replace) {
  Program result{program.operands, {}};
  std::vector<NodeId> new_ids;
  new_ids.reserve(program.nodes.size());
  for (Node node : program.nodes) {
    for (NodeId& argument : get_arguments(node)) argument = new_ids[argument];
    new_ids.push_back(replace(node, result.nodes));
  }
  return result;
}

NodeId append(std::vector<Node>& nodes, Node node) {
  nodes.push_back(node);
  return static_cast<NodeId>(nodes.size() - 1);
}

struct NodeHash {
  std::size_t operator()(const Node& node) const { return hash_nodes({&node, 1}); }
};

Program merge_equal_nodes(const Program& program) {
  std::unordered_map<Node, NodeId, NodeHash> known;
  return rewrite(program, [&](Node node, std::vector<Node>& nodes) {
    const auto [entry, is_new] = known.try_emplace(node);
    if (is_new) entry->second = append(nodes, node);
    return entry->second;
  });
}

Program remove_unused_nodes(const Program& program) {
  std::vector<bool> is_used(program.nodes.size());
  for (std::size_t id = program.nodes.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    if (node.type == Type::none) is_used[id] = true;
    if (!is_used[id]) continue;
    for (const NodeId argument : get_arguments(node)) is_used[argument] = true;
  }
  std::size_t id = 0;
  return rewrite(program, [&](Node node, std::vector<Node>& nodes) {
    return is_used[id++] ? append(nodes, node) : NodeId{};
  });
}

}  // namespace

Program simplify(const Program& program) { return remove_unused_nodes(merge_equal_nodes(program)); }

Program retrace(const Program& program, const std::function<NodeId(Node, const Trace&)>& replace) {
  Trace& trace = detail::ThreadInstance<Trace, Program>::get();  // Not the one that holds a call.
  {
    Tracer tracer(trace, Tracer::Constants::literals);
    rewrite(program, [&](Node node, std::vector<Node>&) { return replace(node, trace); });
  }
  return {program.operands, {trace.nodes, trace.nodes + trace.node_count}};
}

Program decompose(const Program& program, std::span<const Opcode> overridden) {
  const auto needs_decomposition = [&](const Node& node) {
    return get_operation(node.opcode).decomposition != nullptr &&
           std::ranges::find(overridden, node.opcode) == overridden.end();
  };
  const auto decompose_node = [&](Node node, const Trace&) {
    if (!needs_decomposition(node)) return Tracer::get_current().record(node);
    std::vector<Value> arguments;
    for (const NodeId argument : get_arguments(node)) arguments.emplace_back(NodeRef{argument});
    return get_operation(node.opcode).decomposition({arguments, program.get_precision()}).id;
  };
  Program result = program;
  while (std::ranges::any_of(result.nodes, needs_decomposition)) {
    result = retrace(result, decompose_node);
  }
  return simplify(result);
}

Program decompose_for_float64(const Program& program) {
  constexpr Opcode kOverridden[] = {Opcode::isnan,
                                    Opcode::isfinite,
                                    Opcode::round_to_float16,
                                    Opcode::round_to_bfloat16,
                                    Opcode::round_to_float32,
                                    Opcode::floor,
                                    Opcode::ceil,
                                    Opcode::round,
                                    Opcode::sign,
                                    Opcode::rsqrt,
                                    Opcode::tanh,
                                    Opcode::sigmoid,
                                    Opcode::over_cosh,
                                    Opcode::tanh_derivative,
                                    Opcode::sigmoid_derivative,
                                    Opcode::erf,
                                    Opcode::erfc,
                                    Opcode::sin,
                                    Opcode::cos,
                                    Opcode::atan,
                                    Opcode::power};
  return decompose(program, kOverridden);
}

std::optional<Program> specialize_expected(const Program& program) {
  std::vector<NodeId> true_masks;
  const auto is_true = [&](NodeId id) { return std::ranges::count(true_masks, id) > 0; };
  const Program result = rewrite(program, [&](Node node, std::vector<Node>& nodes) {
    const auto [a, b, c] = node.fields;
    if (node.opcode == Opcode::expect_true) {
      append(nodes, {Opcode::require, Type::none, {a}});
      return true_masks.emplace_back(a);
    }
    if (node.opcode == Opcode::select && is_true(a)) return b;
    if (node.opcode == Opcode::logical_or && (is_true(a) || is_true(b))) return is_true(a) ? a : b;
    return append(nodes, node);
  });
  if (true_masks.empty()) return std::nullopt;
  return simplify(result);
}

}  // namespace tilewise::ir
