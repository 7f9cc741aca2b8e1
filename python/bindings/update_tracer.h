// Tracing one pass of an optimizer's step, once for each signature among its updates.
#pragma once

#include <map>
#include <optional>

#include "call/update.h"
#include "program/parameters.h"
#include "python/bindings/call.h"
#include "python/bindings/formula_trace.h"

namespace tilewise::python {

class UpdateTracer {
 public:
  /// `formula` is a _core.Operator, or a function of the step count and the tensors.
  UpdateTracer(const char* name, nb::handle formula, const nb::dict& hyperparameters,
               const nb::tuple& state_keys);

  /// The parameter, the state, and then the gradient and its scale if the formula has a gradient.
  std::span<const Operand> get_operands() const { return operands_; }
  std::size_t count_written() const { return written_count_; }
  bool has_gradient() const { return operands_.size() > written_count_; }

  struct Request {
    detail::Tensors inputs;
    bool is_sparse;
    std::int64_t step_count;
    double host_scale;  // Multiplies the gradient.
  };

  /// The result lasts as long as this tracer.
  const detail::UpdateProgram& find_program(const Request& request);

 private:
  void write_signature(const Request& request);
  detail::UpdateProgram trace_program(const Request& request) const;
  void check_state(const char* key, const TensorView& state, const TensorView& parameter) const;
  void record_operator(ir::Builder& builder, const Request& request,
                       std::span<const ir::Expression> inputs) const;
  void record_function(FormulaTrace& trace, const Step& step,
                       std::span<const ir::Expression> inputs) const;
  Step complete_step(const std::byte* params, const Request& request) const;

  const char* name_;
  nb::handle function_;
  const detail::Operator* op_;  // Null if the formula is `function_`.
  const detail::Operator& schema_;
  detail::ParamsBuffer params_;
  std::vector<Operand> operands_;
  std::size_t written_count_;
  std::vector<std::int64_t> signature_;  // Of the last request.
  std::map<std::vector<std::int64_t>, detail::UpdateProgram> programs_;
};

}  // namespace tilewise::python
