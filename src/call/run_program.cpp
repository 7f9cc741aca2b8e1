#include "call/run_program.h"

#include <algorithm>

#include "call/checks.h"
#include "call/layout.h"
#include "call/plan_runner.h"
#include "call/run_checks.h"
#include "engines/cpu/float_mode.h"
#include "program/axes.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

// float32 holds every index up to this.
constexpr std::int64_t kMaxExactIndex = 1 << 24;

/// Of an input or an output.
std::array<std::int64_t, kMaxRank> compute_shape(const ir::TensorProgram& program, Tensors inputs,
                                                 std::size_t index) {
  const ir::ProgramOperand& operand = program.program.operands[index];
  auto extent = program.shapes.get_operand_extents(index).begin();
  std::array<std::int64_t, kMaxRank> shape;
  for (int axis = 0; axis < operand.rank; ++axis) {
    shape[operand.rank - 1 - axis] =
        ir::has_axis(operand.axes, axis) ? get_extent(inputs, *extent++) : 1;
  }
  return shape;
}

/// The earlier operands must have been checked.
void check_operand(const ProgramCall& call, const Operator& signature, Tensors tensors,
                   std::size_t index) {
  const ir::ProgramOperand& operand = call.program.program.operands[index];
  const TensorView& tensor = *tensors[index];
  const char* const name = call.operands[index].name;
  if (tensor.dtype() != operand.dtype) {
    throw_error<TypeError>(signature.name, name, " is ", tensor.dtype(), " but must be ",
                           operand.dtype);
  }
  check_view(signature, name, tensor, *tensors[0]);
  if (tensor.rank() != operand.rank) {
    throw_error<ValueError>(signature.name, name, " has shape ", tensor.shape(),
                            " but must have rank ", operand.rank);
  }
  const auto shape = compute_shape(call.program, tensors, index);
  for (int dim = 0; dim < operand.rank; ++dim) {
    if (tensor.shape()[dim] == shape[dim]) continue;
    throw_error<ValueError>(signature.name, name, " has shape ", tensor.shape(),
                            " but must have shape ", Dims(shape.data(), operand.rank));
  }
}

void check_divided_extents(const ProgramCall& call, Tensors inputs) {
  for (const ir::Extent extent : call.program.shapes.get_divided_extents()) {
    const std::int64_t divisor = std::int64_t{1} << -extent.log2_scale;
    if (get_extent(inputs, extent.get_base()) % divisor == 0) continue;
    throw_error<ValueError>(call.program.name.c_str(), call.operands[extent.operand].name,
                            " has shape ", inputs[extent.operand]->shape(), " but axis ",
                            -1 - extent.axis, " must be a multiple of ", divisor);
  }
}

void check_ascend_support(const ir::TensorProgram& program, const ir::Plan& plan) {
  if (std::ranges::count(plan.temporaries, ir::Content::random, &ir::Temporary::content) > 0) {
    throw_error<ValueError>(program.name.c_str(),
                            "engine='ascend-sim' cannot run stochastic rounding; pass "
                            "stochastic_rounding=False, or use float32");
  }
  if (std::ranges::all_of(plan.passes,
                          [](const auto& planned) { return planned.pass->is_elementwise(); }))
    return;
  throw_error<ValueError>(program.name.c_str(), "engine='ascend-sim' cannot run reductions");
}

}  // namespace

void check_program_inputs(const ProgramCall& call, Tensors inputs) {
  const Operator signature = make_signature(call.program.name.c_str(), call.operands);
  if (inputs.size() != call.program.input_count || inputs.empty() ||
      call.scalars.size() < call.program.scalar_count) {
    throw_error<TypeError>(signature.name, "the Program takes ", call.program.input_count,
                           " arrays and ", call.program.scalar_count, " scalars; got ",
                           inputs.size(), " and ", call.scalars.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) check_operand(call, signature, inputs, i);
  check_divided_extents(call, inputs);
  check_engine(signature, *inputs[0], call.options.engine);
}

TensorView describe_output(const ir::TensorProgram& program, Tensors inputs, std::size_t index) {
  const ir::ProgramOperand& operand = program.program.operands[program.input_count + index];
  const auto shape = compute_shape(program, inputs, program.input_count + index);
  const auto make_view = [&](Dims strides) {
    return TensorView(static_cast<void*>(nullptr), operand.dtype, Dims(shape.data(), operand.rank),
                      strides, is_on_gpu(*inputs[0]) ? Device::cuda : Device::cpu,
                      inputs[0]->device_id());
  };
  for (const std::size_t model : program.layout_models[index]) {
    if (inputs[model]->is_contiguous()) break;
    if (is_broadcast(*inputs[model])) continue;
    return make_view(Dims(compute_dense_strides(*inputs[model]).data(), operand.rank));
  }
  const TensorView view = make_view({});
  if (!view.is_contiguous()) check_extents(program.name.c_str(), "the result", view);
  return view;
}

const ir::Plan& choose_plan(const ir::TensorProgram& program, Tensors inputs,
                            bool stores_random_numbers) {
  const ir::PlanOptions preferred{program.program.get_precision(), true, stores_random_numbers};
  const ir::Plan& plan = program.get_plan(preferred);
  ir::PlanOptions options = preferred;
  for (const ir::PlannedPass& planned : plan.passes) {
    if (!planned.pass->has_row_reductions) continue;
    const std::int64_t row_length = get_extent(inputs, planned.extents[0]);
    if (row_length == 0 || row_length > ir::kMaxRowLength) options.fuses_rows = false;
  }
  for (const ir::Temporary& temporary : plan.temporaries) {
    if (temporary.content == ir::Content::column_indices &&
        get_extent(inputs, temporary.extents[0]) > kMaxExactIndex) {
      options.precision = ir::Precision::float64;
    }
  }
  return options == preferred ? plan : program.get_plan(options);
}

void run_program(const ProgramCall& call, Tensors tensors, Outputs outputs) {
  const cpu::StandardFloatMode mode;
  if (outputs == Outputs::given) {
    const Operator signature = make_signature(call.program.name.c_str(), call.operands);
    for (std::size_t i = call.program.input_count; i < tensors.size(); ++i) {
      check_operand(call, signature, tensors, i);
    }
    check_writes(signature, tensors, Rows::dense);
  }
  run_value_checks(call, tensors.first(call.program.input_count));
  const ir::Plan& plan = choose_plan(call.program, tensors);
  if (call.options.engine == Engine::ascend_sim) check_ascend_support(call.program, plan);
  run_plan(call, plan, tensors, outputs);
}

void run_in_place(const ProgramCall& call, Tensors inputs) {
  const std::size_t operand_count = call.program.program.operands.size();
  PerOperand<const TensorView*> tensors;
  for (std::size_t i = 0; i < operand_count; ++i) tensors[i] = inputs[i % inputs.size()];
  run_plan(call, choose_plan(call.program, inputs, call.gathered_rows != nullptr),
           std::span(tensors).first(operand_count), Outputs::given);
}

}  // namespace tilewise::detail
