// A Program of whole arrays, with its analysis and its plans.
//
// Unlike a kernel's Program, it starts with a precision, has only inputs and then outputs, knows
// which of their extents are 1, and takes its scalars as doubles, one for each slot.
#pragma once

#include "append_only_list.h"
#include "program/partition.h"

namespace tilewise::ir {

class TensorProgram {
 public:
  /// The one instance for this name and these nodes, which must load every input and need not be
  /// simplified. It lasts for the process.
  static const TensorProgram& intern(std::string_view name, std::span<const Node> nodes);
  static const TensorProgram& intern(std::string_view name, const Program& program);

  TensorProgram(std::string_view program_name, std::span<const Node> nodes);

  const Plan& get_plan(PlanOptions options) const;

  std::string name;
  Program program;
  ShapeAnalysis shapes;
  std::size_t input_count;
  std::size_t scalar_count = 0;  // The fewest that a call may give.

  /// For each output: the inputs that must have its shape, whose order of dimensions it may take.
  std::vector<std::vector<std::size_t>> layout_models;

  /// From make_check_program, or null if there is no check. A call on the CPU runs it first.
  const TensorProgram* check_program = nullptr;

 private:
  struct CachedPlan {
    PlanOptions options;
    Plan plan;
  };

  mutable detail::AppendOnlyList<CachedPlan> plans_;
};

}  // namespace tilewise::ir
