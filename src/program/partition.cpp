#include "program/partition.h"

#include <algorithm>
#include <map>

#include "program/axes.h"
#include "program/halves.h"
#include "program/schedule.h"
#include "tilewise/exponent.h"

namespace tilewise::ir {
namespace {

Opcode to_row_opcode(Opcode reduction) {
  return reduction == Opcode::reduce_sum ? Opcode::row_sum : Opcode::row_max;
}

/// Writes the kernel's Program of one scheduled pass.
class PassLowering {
 public:
  PassLowering(const Program& program, const ShapeAnalysis& shapes, const Schedule& schedule,
               PlanOptions options)
      : program_(program), shapes_(shapes), schedule_(schedule), options_(options) {}

  PlannedPass lower(const std::string& name, const ScheduledPass& pass) && {
    append(make_precision_node(options_.precision));
    std::vector<ArrayBinding> arrays = pass.inputs;
    std::ranges::sort(arrays);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      append(make_load_node(static_cast<int>(i), {get_array_dtype(arrays[i].array)}));
    }
    for (const Use use : pass.uses) {
      const auto input = schedule_.find_array(use, pass.extents);
      new_ids_[use] =
          input ? 1 + (std::ranges::find(arrays, *input) - arrays.begin()) : lower_use(use);
    }

    // Row reductions need whole rows on one thread, so they are used only where they save a pass.
    const bool uses_rows = has_row_reductions_ || pass.reduced_axes != 0;
    Axes reduced_axes = 0;
    std::vector<Node> stores;
    for (const Result& result : pass.results) {
      NodeId value = new_ids_[result.body];
      if (result.opcode != Opcode::store) {
        const bool is_row = uses_rows && result.reduced_axes != pass.reduced_axes;
        if (!is_row) reduced_axes = result.reduced_axes;
        value =
            append({is_row ? to_row_opcode(result.opcode) : result.opcode, Type::number, {value}});
      }
      stores.push_back(make_store_node(value, static_cast<int>(arrays.size()),
                                       {get_array_dtype(result.binding.array)}));
      arrays.push_back(result.binding);
    }
    nodes_.insert(nodes_.end(), stores.begin(), stores.end());

    std::vector<Axes> operand_axes(arrays.size());
    std::ranges::transform(arrays, operand_axes.begin(), &ArrayBinding::axes);
    return {std::make_unique<Pass>(name, make_program(nodes_), operand_axes, reduced_axes),
            pass.extents, arrays, std::move(scalars_)};
  }

 private:
  bool is_float64() const { return options_.precision == Precision::float64; }

  DType get_array_dtype(std::size_t array) const {
    if (array < program_.operands.size()) return program_.operands[array].dtype;
    const Content content = schedule_.temporaries[array - program_.operands.size()].content;
    if (content == Content::random && !options_.stores_random_numbers) return kRandomDType;
    return is_float64() ? DType::float64 : DType::float32;
  }

  NodeId append(const Node& node) {
    nodes_.push_back(node);
    return static_cast<NodeId>(nodes_.size() - 1);
  }

  NodeId append(Opcode opcode, NodeId a, NodeId b = 0) {
    return append({opcode, Type::number, {a, b}});
  }

  NodeId append_scalar(ScalarBinding binding) {
    if (is_float64()) binding.type = Type::scalar;
    const bool is_exponent = binding.type == Type::exponent;
    const Node node{is_exponent ? Opcode::exponent : Opcode::scalar, binding.type, {word_count_}};
    word_count_ += is_exponent ? sizeof(Exponent) / sizeof(Word) : (is_float64() ? 2 : 1);
    scalars_.push_back(std::move(binding));
    return append(node);
  }

  NodeId lower_use(Use use) {
    Node node = program_.nodes[use.id];
    if (node.opcode == Opcode::count) {
      return append_scalar({Type::scalar, 0, 0, shapes_.list_extents(node.fields[0], node.axes)});
    }
    if (node.opcode == Opcode::scalar || node.opcode == Opcode::exponent) {
      return append_scalar({node.type, node.fields[0], node.fields[1]});
    }
    auto* field = node.fields.begin();
    for (const Use argument : schedule_.list_arguments(use)) *field++ = new_ids_[argument];
    if (is_identity(node)) return node.fields[0];
    if (is_reduction(node)) {
      has_row_reductions_ = true;
      return append(to_row_opcode(node.opcode), node.fields[0]);
    }
    return is_float64() ? append_in_float64(node) : append(node);
  }

  /// Without the operations whose exponent has the precision of float32.
  NodeId append_in_float64(const Node& node) {
    const auto [a, b, c] = node.fields;
    switch (node.opcode) {
      case Opcode::pow:
        return append(Opcode::power, a, b);
      case Opcode::scaled_pow:
        return append(Opcode::multiply, a, append(Opcode::power, b, c));
      case Opcode::pow_of_sum:
        return append(Opcode::power, append(Opcode::add, a, b), c);
      case Opcode::pow1pm1:
        return append(Opcode::expm1, append(Opcode::multiply, append(Opcode::log1p, a), b));
      default:
        return append(node);
    }
  }

  const Program& program_;
  const ShapeAnalysis& shapes_;
  const Schedule& schedule_;
  PlanOptions options_;
  std::vector<Node> nodes_;
  std::map<Use, NodeId> new_ids_;
  std::vector<ScalarBinding> scalars_;
  std::uint32_t word_count_ = 0;
  bool has_row_reductions_ = false;
};

/// Any halves of `program` must be resolved.
Plan lower_passes(const std::string& name, const Program& program, const ShapeAnalysis& shapes,
                  PlanOptions options) {
  const Schedule schedule(name.c_str(), program, shapes, options.fuses_rows);
  Plan plan{options.precision, schedule.temporaries, {}};
  for (const ScheduledPass& pass : schedule.passes) {
    plan.passes.push_back(PassLowering(program, shapes, schedule, options).lower(name, pass));
  }
  return plan;
}

}  // namespace

Plan partition_reductions(const std::string& name, const Program& program,
                          const ShapeAnalysis& shapes, PlanOptions options) {
  if (!has_halves(program)) return lower_passes(name, program, shapes, options);
  const Program resolved = resolve_halves(name.c_str(), program, shapes);
  return lower_passes(name, resolved, ShapeAnalysis(resolved), options);
}

}  // namespace tilewise::ir
