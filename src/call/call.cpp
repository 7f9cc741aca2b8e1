#include "call/call.h"

#include <algorithm>

#include "call/batch.h"
#include "call/checks.h"
#include "call/general_call.h"
#include "call/layout.h"
#include "call/overlap.h"
#include "engines/ascend/engine.h"
#include "engines/cpu/engine.h"
#include "engines/cpu/float_mode.h"
#include "engines/cuda/engine.h"
#include "program/parameters.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

inline void check_dense(const Operator& op, const Call& call) {
  check_parameters(op, call.params);
  check_tensors(op, call.tensors, Rows::dense);
  check_writes(op, call.tensors, Rows::dense);
  if (call.options.engine != Engine::automatic) {
    check_engine(op, *call.tensors[0], call.options.engine);
  }
}

void check_sparse(const Operator& op, const Call& call) {
  if (call.options.engine == Engine::ascend_sim) {
    throw_error<ValueError>(op.name, "engine is ascend-sim, which runs only dense operators");
  }
  check_parameters(op, call.params);
  check_tensors(op, call.tensors, Rows::sparse);
  check_indices(op, call.tensors, *call.indices);
  check_writes(op, call.tensors, Rows::sparse);
  check_engine(op, *call.tensors[0], call.options.engine);
}

inline void run_dense(const Operator& op, const Call& call) {
  if (call.tensors[0]->size() == 0) return;
  if (is_on_gpu(*call.tensors[0])) return cuda::run_dense(op, call);
  if (call.options.engine == Engine::ascend_sim) return ascend::run_dense(op, call);
  cpu::run_dense(op, call);
}

}  // namespace

void call(const Operator& op, Tensors tensors, const void* params, ExecutionOptions options) {
  const cpu::StandardFloatMode mode;
  const Call request{tensors, params, options};
  if (!is_direct_call(op, tensors, params)) return run_general_call(op, request);
  check_dense(op, request);
  run_dense(op, request);
}

void call_sparse(const Operator& op, Call call) {
  const cpu::StandardFloatMode mode;
  check_sparse(op, call);
  call.summed_operand = op.operands.size() - 2;
  Batch(std::array{OperatorCall{call, &op}}).run();
}

std::size_t find_output_model(const Operator& op, Tensors inputs) {
  check_tensors(op, inputs, Rows::dense);
  const DType dtype = inputs[op.find_main_operand(inputs.size())]->dtype();
  const auto is_model = [&](const TensorView* input) {
    return input->dtype() == dtype && !is_broadcast(*input);
  };
  return std::find_if(inputs.begin(), inputs.end(), is_model) - inputs.begin();
}

Tensor allocate_output(const Operator& op, Tensors inputs, const void* params, std::size_t index,
                       Stream stream) try {
  if (!is_direct_call(op, inputs, params))
    return allocate_general_output(op, inputs, params, index, stream);
  const std::size_t model = find_output_model(op, inputs);
  if (model < inputs.size()) return Tensor::like(*inputs[model], stream);
  const TensorView& lead = *inputs[op.find_main_operand(inputs.size())];
  return Tensor::like(
      {lead.data(), lead.dtype(), lead.shape(), {}, lead.device(), lead.device_id()}, stream);
} catch (const CudaError& error) {
  throw_error<CudaError>(op.name, error.what());
}

}  // namespace tilewise::detail
