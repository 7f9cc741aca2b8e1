#include "program/schedule.h"

#include <algorithm>
#include <map>

#include "program/axes.h"
#include "program/halves.h"
#include "throw_error.h"

namespace tilewise::ir {
namespace {

template <class T>
void insert_unique(std::vector<T>& values, const T& value) {
  if (std::ranges::find(values, value) == values.end()) values.push_back(value);
}

/// The array of which node `id` is a part, or else that node.
NodeId find_whole(const Program& program, NodeId id) {
  while (is_half(program.nodes[id])) id = program.nodes[id].fields[0];
  return id;
}

/// `axis` is one of `value_axes`, which are those of the value that `binding` holds.
std::uint8_t& get_part_index(ArrayBinding& binding, Axes axis, Axes value_axes) {
  return binding.part_indices[std::countr_zero(move_axes(axis, value_axes, binding.axes))];
}

/// Narrows the binding of a whole array to the part that is node `id`.
void select_part(ArrayBinding& binding, const Program& program, const ShapeAnalysis& shapes,
                 NodeId id) {
  static_assert(kMaxHalvings <= 8, "a part's index must fit in one byte");
  const Node& node = program.nodes[id];
  if (!is_half(node)) return;
  select_part(binding, program, shapes, node.fields[0]);
  std::uint8_t& index = get_part_index(binding, node.axes, shapes.get_axes(id));
  index = 2 * index + (node.opcode == Opcode::second_half ? 1 : 0);
}

/// How many parts, which are of equal extent, are joined along `axis` into node `id`.
int count_joined_parts(const Program& program, NodeId id, Axes axis) {
  int count = 1;
  for (; program.nodes[id].opcode == Opcode::join_halves; id = program.nodes[id].fields[0]) {
    if (program.nodes[id].axes == axis) count *= 2;
  }
  return count;
}

bool try_merge(ScheduledPass& pass, ScheduledPass& other) {
  if (pass.level != other.level || pass.extents != other.extents) return false;
  if (pass.reduced_axes != 0 && other.reduced_axes != 0 &&
      pass.reduced_axes != other.reduced_axes) {
    return false;
  }
  std::vector<ArrayBinding> inputs = pass.inputs;
  for (const ArrayBinding& input : other.inputs) insert_unique(inputs, input);
  if (inputs.size() + pass.results.size() + other.results.size() > kMaxOperands) return false;

  pass.inputs = inputs;
  pass.results.insert(pass.results.end(), other.results.begin(), other.results.end());
  pass.uses.merge(other.uses);
  pass.reduced_axes |= other.reduced_axes;
  return true;
}

}  // namespace

Schedule::Schedule(const char* name, const Program& program, const ShapeAnalysis& shapes,
                   bool fuses_rows)
    : name_(name),
      program_(program),
      shapes_(shapes),
      fuses_rows_(fuses_rows),
      node_arrays_(program.nodes.size()) {
  // One pass for each result, by node, so that each comes after those whose results it reads.
  std::multimap<NodeId, ScheduledPass> single_passes;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    if (node.opcode != Opcode::store) continue;
    for (ScheduledPass& pass : make_output_passes(get_operand(node), node.fields[0])) {
      single_passes.emplace(id, std::move(pass));
    }
  }
  for (std::size_t i = 0; i < temporaries.size(); ++i) {  // make_pass may add more.
    if (temporaries[i].content != Content::reduction) continue;
    const NodeId id = temporary_nodes_[i];
    single_passes.emplace(id, make_pass(program.operands.size() + i, id, true));
  }

  std::vector<int> levels(program.operands.size() + temporaries.size(), -1);  // For each array.
  for (auto& [id, pass] : single_passes) {
    for (const ArrayBinding& input : pass.inputs) {
      pass.level = std::max(pass.level, levels[input.array] + 1);
    }
    levels[pass.results[0].binding.array] = pass.level;
    add_pass(std::move(pass));
  }
  std::ranges::stable_sort(passes, {}, &ScheduledPass::level);
}

std::optional<ArrayBinding> Schedule::find_array(Use use, const ExtentList& extents) const {
  if (!is_loaded(use, extents)) return std::nullopt;
  const NodeId whole = find_whole(program_, use.id);
  const Node& node = program_.nodes[whole];
  ArrayBinding binding{node.opcode == Opcode::load ? get_operand(node) : node_arrays_[whole],
                       use.axes};
  select_part(binding, program_, shapes_, use.id);
  return binding;
}

std::vector<Use> Schedule::list_arguments(Use use) const {
  const Node& node = program_.nodes[use.id];
  if (node.opcode == Opcode::count) return {};
  if (node.opcode == Opcode::realign) return {{node.fields[0], use.axes}};
  if (is_reduction(node)) return {{node.fields[0], static_cast<Axes>(use.axes | 1)}};
  std::vector<Use> arguments;
  for (const NodeId id : get_arguments(node)) {
    arguments.push_back({id, move_axes(shapes_.get_axes(id), shapes_.get_axes(use.id), use.axes)});
    if (is_identity(node)) break;
  }
  return arguments;
}

/// A pass computes a reduction only if that reduces exactly the pass's own rows.
bool Schedule::is_loaded(Use use, const ExtentList& extents) const {
  const Node& node = program_.nodes[use.id];
  if (!is_reduction(node)) {
    return node.opcode == Opcode::load || node.opcode == Opcode::column_index ||
           node.opcode == Opcode::random_uniform || is_half(node);
  }
  const Axes argument_axes = shapes_.get_axes(node.fields[0]);
  const bool is_over_last_axis = node.axes == (argument_axes & -argument_axes);
  return !fuses_rows_ || !is_over_last_axis || has_axis(use.axes, 0) ||
         shapes_.list_extents(node.fields[0]) != extents;
}

/// One for each part that is joined into node `id`.
std::vector<ScheduledPass> Schedule::make_output_passes(std::size_t array, NodeId id) {
  const Node& node = program_.nodes[id];
  if (node.opcode != Opcode::join_halves) {
    while (program_.nodes[id].opcode == Opcode::realign) id = program_.nodes[id].fields[0];
    return {make_pass(array, id, is_reduction(program_.nodes[id]))};
  }
  std::vector<ScheduledPass> parts;
  for (int half = 0; half < 2; ++half) {
    const int part_count = count_joined_parts(program_, node.fields[half], node.axes);
    for (ScheduledPass& pass : make_output_passes(array, node.fields[half])) {
      ArrayBinding& binding = pass.results[0].binding;
      get_part_index(binding, node.axes, shapes_.get_axes(id)) += half * part_count;
      parts.push_back(std::move(pass));
    }
  }
  return parts;
}

ScheduledPass Schedule::make_pass(std::size_t array, NodeId id, bool is_reduced) {
  const Node& node = program_.nodes[id];
  const NodeId body = is_reduced ? node.fields[0] : id;
  ScheduledPass pass{shapes_.list_extents(body)};
  const Axes all_axes = get_all_axes(static_cast<int>(pass.extents.size()));
  const Axes reduced_axes = is_reduced ? move_axes(node.axes, shapes_.get_axes(body), all_axes) : 0;
  const ArrayBinding binding{array, static_cast<Axes>(all_axes & ~reduced_axes)};
  pass.results = {
      {binding, is_reduced ? node.opcode : Opcode::store, {body, all_axes}, reduced_axes}};
  pass.reduced_axes = fuses_rows_ && reduced_axes == 1 ? 0 : reduced_axes;

  std::vector<Use> pending{{body, all_axes}};
  while (!pending.empty()) {
    const Use use = pending.back();
    pending.pop_back();
    if (!pass.uses.insert(use).second) continue;
    if (is_loaded(use, pass.extents)) add_temporary(find_whole(program_, use.id));
    if (const auto input = find_array(use, pass.extents)) {
      insert_unique(pass.inputs, *input);
      if (pass.inputs.size() == kMaxOperands) {
        detail::throw_error<ValueError>(name_, "one result may read at most ", kMaxOperands - 1,
                                        " arrays and reductions");
      }
    } else {
      for (const Use argument : list_arguments(use)) pending.push_back(argument);
    }
  }
  return pass;
}

void Schedule::add_temporary(NodeId id) {
  const Node& node = program_.nodes[id];
  if (node.opcode == Opcode::load || node_arrays_[id] != 0) return;
  node_arrays_[id] = program_.operands.size() + temporaries.size();
  Temporary temporary{shapes_.list_extents(id), Content::reduction};
  if (node.opcode == Opcode::column_index) temporary.content = Content::column_indices;
  if (node.opcode == Opcode::random_uniform) {
    temporary.content = Content::random;
    temporary.seed_slot = get_slot(program_.nodes[node.fields[1]]);
  }
  temporaries.push_back(std::move(temporary));
  temporary_nodes_.push_back(id);
}

void Schedule::add_pass(ScheduledPass pass) {
  for (ScheduledPass& other : passes) {
    if (try_merge(other, pass)) return;
  }
  passes.push_back(std::move(pass));
}

}  // namespace tilewise::ir
