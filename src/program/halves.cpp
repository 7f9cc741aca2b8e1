// A part of an elementwise result is that operation on the same part of each argument, and a half
// of a join is one of its arguments. So a store or a reduction is split into parts that are small
// enough to resolve every join below it, and each part is pushed down to the arrays.
#include "program/halves.h"

#include <algorithm>
#include <map>

#include "program/axes.h"
#include "program/schedule.h"
#include "throw_error.h"

namespace tilewise::ir {
namespace {

struct Halving {
  Axes axis;      // A set of one.
  Opcode opcode;  // first_half or second_half.

  auto operator<=>(const Halving&) const = default;
};

/// What remains of a value after these, in order. They are sorted by axis.
using Part = std::vector<Halving>;

/// By axis: how many times a value must be halved to resolve its joins.
using JoinDepths = std::array<int, kMaxRank>;

/// Whether it needs the value of no argument.
bool is_leaf(const Node& node) {
  return get_arguments(node).empty() || node.opcode == Opcode::count ||
         node.opcode == Opcode::column_index || node.opcode == Opcode::random_uniform;
}

/// The arguments whose values it needs. It needs only the shapes of the others.
std::span<const NodeId> get_evaluated_arguments(const Node& node) {
  if (is_leaf(node)) return {};
  return is_identity(node) ? get_arguments(node).first(1) : get_arguments(node);
}

/// The halving along `axis` that comes first, or the position for one.
Part::const_iterator find_halving(const Part& part, Axes axis) {
  return std::ranges::lower_bound(part, axis, {}, &Halving::axis);
}

class HalvesResolver {
 public:
  HalvesResolver(const char* name, const Program& program, const ShapeAnalysis& shapes)
      : name_(name),
        nodes_(program.nodes),
        shapes_(shapes),
        result_(remove_effects(program)),
        new_ids_(nodes_.size()) {
    for (const Node& node : nodes_) join_depths_.push_back(compute_join_depths(node));
  }

  Program resolve() && {
    for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) {
      if (nodes_[id].opcode == Opcode::store) new_ids_[id].try_emplace({});
      for (const auto& entry : new_ids_[id]) {
        for (const auto& [argument, part] : list_sources(id, entry.first)) {
          new_ids_[argument].try_emplace(part);
        }
      }
    }
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      for (auto& [part, new_id] : new_ids_[id]) new_id = append_part(id, part);
    }
    return std::move(result_);
  }

 private:
  struct Source {
    NodeId id;
    Part part;
  };

  JoinDepths compute_join_depths(const Node& node) const {
    JoinDepths depths{};
    for (const NodeId argument : get_evaluated_arguments(node)) {
      for (Axes rest = shapes_.get_axes(argument); rest != 0; rest &= rest - 1) {
        Axes axis = rest & -rest;
        const int argument_depth = join_depths_[argument][std::countr_zero(axis)];
        if (is_reduction(node) && (axis & node.axes) != 0) continue;
        if (node.opcode == Opcode::realign) {
          axis = move_axes(axis, get_old_axes(node), get_new_axes(node));
        }
        int& depth = depths[std::countr_zero(axis)];
        depth = std::max(depth, argument_depth - (is_half(node) && axis == node.axes ? 1 : 0));
      }
    }
    if (node.opcode == Opcode::join_halves) ++depths[std::countr_zero(node.axes)];
    return depths;
  }

  /// `part` of node `id`, which is broadcast along the axes that it lacks.
  Source make_source(NodeId id, Part part) const {
    std::erase_if(part,
                  [&](Halving halving) { return (halving.axis & shapes_.get_axes(id)) == 0; });
    if (part.size() > kMaxHalvings) {
      detail::throw_error<ValueError>(name_, "a value may be halved or joined at most ",
                                      kMaxHalvings, " times");
    }
    return {id, std::move(part)};
  }

  /// Divides `whole` along `axes` until no part has a join along them. Adjacent parts are the
  /// halves of one larger part.
  std::vector<Source> split_source(const Source& whole, Axes axes) const {
    std::vector<Source> sources{whole};
    for (; axes != 0; axes &= axes - 1) {
      const Axes axis = axes & -axes;
      for (int i = 0; i < join_depths_[whole.id][std::countr_zero(axis)]; ++i) {
        std::vector<Source> halves;
        for (const Source& source : sources) {
          for (const Opcode opcode : {Opcode::first_half, Opcode::second_half}) {
            Part part = source.part;
            part.insert(std::ranges::upper_bound(part, axis, {}, &Halving::axis), {axis, opcode});
            halves.push_back(make_source(whole.id, std::move(part)));
          }
        }
        sources = std::move(halves);
      }
    }
    return sources;
  }

  /// What `part` of node `id` is computed from.
  std::vector<Source> list_sources(NodeId id, Part part) const {
    const Node& node = nodes_[id];
    if (node.opcode == Opcode::store || is_reduction(node)) {
      return split_source({node.fields[0], part}, node.axes);
    }
    if (node.opcode == Opcode::join_halves) {
      const auto halving = find_halving(part, node.axes);
      const NodeId argument = node.fields[halving->opcode == Opcode::first_half ? 0 : 1];
      part.erase(halving);
      return {make_source(argument, part)};
    }
    if (is_half(node)) part.insert(find_halving(part, node.axes), {node.axes, node.opcode});
    if (node.opcode == Opcode::realign) {
      for (Halving& halving : part) {
        halving.axis = move_axes(halving.axis, get_new_axes(node), get_old_axes(node));
      }
    }
    std::vector<Source> sources;
    for (const NodeId argument : get_evaluated_arguments(node)) {
      sources.push_back(make_source(argument, part));
    }
    return sources;
  }

  /// Halves of the original node, which must be a leaf unless only their shape is used.
  NodeId append_halves(const Source& source) {
    NodeId id = source.id;
    for (const Halving halving : source.part) {
      id = result_.append({halving.opcode, Type::number, {id}, halving.axis});
    }
    return id;
  }

  /// Makes one value of the parts that split_source gave for a store or a reduction.
  NodeId combine_parts(const Node& node, const Part& first_part, std::vector<NodeId> values) {
    const Opcode opcode = node.opcode == Opcode::store        ? Opcode::join_halves
                          : node.opcode == Opcode::reduce_sum ? Opcode::add
                                                              : Opcode::max;
    for (auto halving = first_part.rbegin(); values.size() > 1; ++halving) {
      const Axes axes = opcode == Opcode::join_halves ? halving->axis : Axes{0};
      for (std::size_t i = 0; i < values.size(); i += 2) {
        values[i / 2] = result_.append({opcode, Type::number, {values[i], values[i + 1]}, axes});
      }
      values.resize(values.size() / 2);
    }
    return values[0];
  }

  /// The new node has the same axes as the original.
  NodeId append_part(NodeId id, const Part& part) {
    Node node = nodes_[id];
    if (is_leaf(node)) return append_halves({id, part});
    const std::vector<Source> sources = list_sources(id, part);
    std::vector<NodeId> values;
    values.reserve(sources.size());
    for (const Source& source : sources) values.push_back(new_ids_[source.id].at(source.part));

    if (is_half(node) || node.opcode == Opcode::join_halves) {
      if (shapes_.get_axes(sources[0].id) == shapes_.get_axes(id)) return values[0];
      const NodeId like = append_halves({id, part});
      return result_.append({Opcode::broadcast, Type::number, {values[0], like}});
    }
    if (node.opcode == Opcode::store || is_reduction(node)) {
      values = {combine_parts(node, sources[0].part, values)};
    }
    const std::span<NodeId> arguments = get_arguments(node);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      arguments[i] = i < values.size() ? values[i] : append_halves(make_source(arguments[i], part));
    }
    return result_.append(node);
  }

  const char* name_;
  const std::vector<Node>& nodes_;
  const ShapeAnalysis& shapes_;
  Program result_;                               // The original nodes keep their ids in it.
  std::vector<JoinDepths> join_depths_;          // For each node.
  std::vector<std::map<Part, NodeId>> new_ids_;  // For each node: the parts that stores need.
};

}  // namespace

bool has_halves(const Program& program) {
  return std::ranges::any_of(program.nodes, is_half_or_join);
}

Program resolve_halves(const char* name, const Program& program, const ShapeAnalysis& shapes) {
  return HalvesResolver(name, program, shapes).resolve();
}

}  // namespace tilewise::ir
