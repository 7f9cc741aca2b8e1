// Running the Program of a traced call, directly or through PyTorch.
#pragma once

#include "python/bindings/formula_trace.h"

namespace tilewise::python {

/// A trace whose formula has returned.
class TracedCall {
 public:
  /// `result_operands` name the results, if the formula is an operator.
  TracedCall(FormulaTrace& trace, nb::object result, std::span<const Operand> result_operands = {});

  const ir::TensorProgram& get_program() const { return *program_; }

  /// Checks the inputs, and returns the passes that they would take.
  const ir::Plan& choose_plan() const;

  /// Returns arrays in place of the result's values.
  nb::object run(nb::handle out, nb::handle engine) const;

  /// The Program, its arrays, its scalars, and the indices of the arrays that it assigns.
  nb::tuple describe() const;

 private:
  std::size_t count_outputs() const {
    return program_->program.operands.size() - program_->input_count;
  }
  void list_targets(nb::handle out, std::span<nb::handle> targets) const;
  const char* get_result_name(std::size_t index) const;
  bool needs_pytorch() const;
  bool needs_transfer() const;
  nb::tuple list_inputs() const;
  nb::object run_in_pytorch(std::span<const nb::handle> targets, nb::handle engine) const;
  nb::object try_record(std::span<const nb::handle> targets, nb::handle engine) const;
  void run_directly(const ir::TensorProgram& program, std::span<const nb::handle> targets,
                    Engine engine, std::span<nb::object> outputs) const;

  const FormulaTrace& trace_;
  std::span<const Operand> result_operands_;
  nb::object result_;
  std::size_t result_count_;
  bool is_sequence_;
  const ir::TensorProgram* program_;
};

}  // namespace tilewise::python
