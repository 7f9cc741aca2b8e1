#include "call/general_call.h"

#include <algorithm>

#include "call/checks.h"
#include "call/run_program.h"
#include "program/inline_operator.h"
#include "program/parameters.h"
#include "program/trace_operator.h"
#include "thread_instance.h"

namespace tilewise::detail {
namespace {

/// The Program of one call.
class TracedCall {
 public:
  /// `tensors` has a null for each omitted operand, and may lack the outputs.
  TracedCall(const Operator& op, Tensors tensors, const void* params) {
    builder_.reset(op.name);
    std::vector<ir::Expression> inputs;
    for (std::size_t i = 0; i < op.operands.size(); ++i) {
      const auto [name, role] = op.operands[i];
      const TensorView* const tensor = i < tensors.size() ? tensors[i] : nullptr;
      if (role == Role::output) {
        add_operand({name, Role::output}, tensor);
      } else if (tensor == nullptr) {
        inputs.push_back(ir::Expression::make_omitted());
      } else {
        check_extents(op.name, name, *tensor);
        inputs.push_back(
            builder_.add_input(name, tensor->dtype(), tensor->shape(), role == Role::state));
        add_operand({name, Role::input}, tensor);
      }
    }
    for (std::size_t i = 0; i < op.operands.size(); ++i) {
      const auto [name, role] = op.operands[i];
      if (role == Role::state) add_operand({name, Role::output}, tensors[i]);
    }
    ir::record_operator_call(builder_, op, params, inputs);
  }

  /// The Program's inputs, and then its outputs.
  Tensors get_tensors() const { return std::span(tensors_).first(operand_count_); }

  /// Checks the inputs.
  ProgramCall make_call(ExecutionOptions options) {
    const ProgramCall call{builder_.finish(), std::span(operands_).first(operand_count_),
                           builder_.get_scalars(), options};
    check_program_inputs(call, get_tensors().first(call.program.input_count));
    return call;
  }

 private:
  void add_operand(Operand operand, const TensorView* tensor) {
    operands_[operand_count_] = operand;
    tensors_[operand_count_++] = tensor;
  }

  ir::Builder& builder_ = ThreadInstance<ir::Builder, TracedCall>::get();
  PerOperand<Operand> operands_;
  PerOperand<const TensorView*> tensors_;
  std::size_t operand_count_ = 0;
};

}  // namespace

bool is_direct_call(const Operator& op, Tensors tensors, const void* params) {
  if (op.requires_equal_operands) return true;
  if (op.step_offset || op.is_tensor_operator) return false;
  const DType main_dtype = tensors[op.find_main_operand(tensors.size())]->dtype();
  PerOperand<DType> dtypes;
  std::fill_n(dtypes.begin(), op.operands.size(), main_dtype);
  std::optional<DType> state_dtype;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const DType dtype = dtypes[i] = tensors[i]->dtype();
    const bool is_state = op.operands[i].role == Role::state;
    if (is_state && !state_dtype) state_dtype = dtype == DType::float32 ? dtype : main_dtype;
    if (dtype != (is_state ? state_dtype : main_dtype) || !is_kernel_dtype(dtype) ||
        !std::ranges::equal(tensors[i]->shape(), tensors[0]->shape())) {
      return false;
    }
  }
  check_parameters(op, params);
  return ir::trace_operator(op, params, dtypes.data()).is_elementwise;
}

void run_general_call(const Operator& op, const Call& call) {
  TracedCall traced(op, call.tensors, call.params);
  run_program(traced.make_call(call.options), traced.get_tensors(), Outputs::given);
}

Tensor allocate_general_output(const Operator& op, Tensors inputs, const void* params,
                               std::size_t index, Stream stream) {
  TracedCall traced(op, inputs, params);
  const ir::TensorProgram& program = traced.make_call(stream).program;
  return Tensor::like(describe_output(program, traced.get_tensors(), index), stream);
}

}  // namespace tilewise::detail
