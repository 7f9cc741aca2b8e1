#include "call/update.h"

#include <algorithm>

#include "call/checks.h"
#include "call/gathered_update.h"
#include "call/plan_runner.h"
#include "call/random_tensor.h"
#include "call/run_checks.h"
#include "engines/cpu/float_mode.h"
#include "program/axes.h"
#include "program/dtypes.h"
#include "program/halves.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

const ir::Plan& get_default_plan(const ir::TensorProgram& program) {
  return program.get_plan({program.program.get_precision(), true});
}

/// Whether the plan is one elementwise pass that reads the parameter, and whose operands all have
/// the parameter's shape, except for the scale.
bool is_one_kernel(const UpdateProgram& traced) {
  const ir::Plan& plan = get_default_plan(traced.program);
  if (plan.precision == ir::Precision::float64 || plan.passes.size() != 1) return false;
  if (ir::has_halves(traced.program.program)) return false;
  const auto& [pass, extents, arrays, scalars] = plan.passes[0];
  const auto& operands = traced.program.program.operands;
  const std::size_t scale = traced.count_written() + 1;
  const ir::Axes all_axes = ir::get_all_axes(static_cast<int>(extents.size()));
  const auto is_kernel_operand = [&](ir::ArrayBinding binding) {
    if (binding.array >= operands.size()) {
      return plan.temporaries[binding.array - operands.size()].content == ir::Content::random &&
             binding.axes == all_axes;
    }
    const ir::ProgramOperand& operand = operands[binding.array];
    if (binding.array == scale && operand.is_read) return true;
    return operand.rank == operands[0].rank && operand.axes == operands[0].axes &&
           is_kernel_dtype(operand.dtype);
  };
  const auto is_constant = [](const auto& scalar) { return scalar.counted_extents.empty(); };
  return pass->is_elementwise() && arrays[0].array == 0 &&
         std::ranges::all_of(arrays, is_kernel_operand) &&
         std::ranges::all_of(scalars, is_constant);
}

/// The kernel's operand that is the gradient, or the count of its operands if it does not read it.
std::size_t find_gradient_operand(const UpdateProgram& traced) {
  const auto& arrays = traced.kernel->arrays;
  return std::ranges::find(arrays, traced.count_written(), &ir::ArrayBinding::array) -
         arrays.begin();
}

bool is_kernel_call(const Update& update) {
  const UpdateProgram& traced = update.traced;
  if (traced.kernel == nullptr) return false;
  return update.indices == nullptr || find_gradient_operand(traced) < traced.kernel->arrays.size();
}

void check_update(const Update& update) {
  const UpdateProgram& traced = update.traced;
  const std::size_t gradient = traced.count_written();
  const TensorView& parameter = *update.inputs[0];
  const Tensors tensors = update.inputs.first(std::min(gradient + 1, update.inputs.size()));
  const Operator signature = make_signature(traced.program.name.c_str(), traced.operands);
  const Rows rows = update.indices == nullptr ? Rows::dense : Rows::sparse;
  if (gradient < tensors.size()) check_shape(signature, tensors, gradient, rows);
  if (rows == Rows::dense) {
    check_program_inputs(update.make_call(), update.inputs);
    check_writes(signature, tensors, rows);
    return run_value_checks(update.make_call(), update.inputs);
  }
  if (needs_value_checks(update.make_call(), update.inputs)) {
    throw_error<ValueError>(signature.name, "a formula with a check cannot take a sparse gradient");
  }

  // The Program sees the gradient's sums, in the parameter's shape. Their address is never read,
  // but must be aligned for their dtype, which a 16-bit parameter's may not be.
  double placeholder = 0;
  const TensorView sums = make_view_beside(parameter, &placeholder,
                                           get_sum_dtype(parameter.dtype()), parameter.shape());
  PerOperand<const TensorView*> inputs;
  std::ranges::copy(update.inputs, inputs.begin());
  inputs[gradient] = &sums;
  check_program_inputs(update.make_call(), std::span(inputs).first(update.inputs.size()));
  check_view(signature, traced.operands[gradient].name, *tensors[gradient], parameter);
  check_indices(signature, tensors, *update.indices);
  check_writes(signature, tensors, rows);
}

}  // namespace

UpdateProgram::UpdateProgram(const ir::TensorProgram& tensor_program,
                             std::span<const double> scalar_values,
                             std::span<const Operand> input_operands)
    : program(tensor_program),
      scalars(scalar_values.begin(), scalar_values.end()),
      operands(input_operands.begin(), input_operands.end()) {
  for (const Operand& written : input_operands.first(count_written())) {
    operands.push_back({written.name, Role::output});
  }
  if (!is_one_kernel(*this)) return;
  kernel = &get_default_plan(program).passes[0];
  kernel_scalars.resize(kernel->pass->params_size / sizeof(ir::Word));
  bind_scalars(*kernel, scalars, {}, kernel_scalars.data());
}

UpdateBatch::UpdateBatch(std::span<const Update> updates) {
  const cpu::StandardFloatMode mode;
  for (const Update& update : updates) check_update(update);
  std::vector<OperatorCall> calls;
  calls.reserve(updates.size());
  for (const Update& update : updates) {
    if (is_kernel_call(update)) {
      calls.push_back(bind_kernel(update));
    } else if (update.indices == nullptr) {
      planned_.push_back(&update);
    } else {
      gathered_.push_back(std::make_unique<GatheredUpdate>(update));
    }
  }
  kernels_.emplace(calls);
}

UpdateBatch::~UpdateBatch() = default;

void UpdateBatch::run() {
  const cpu::StandardFloatMode mode;
  if (kernels_) kernels_->run();
  for (const Update* update : planned_) run_in_place(update->make_call(), update->inputs);
  for (const auto& update : gathered_) update->run();
}

OperatorCall UpdateBatch::bind_kernel(const Update& update) {
  const UpdateProgram& traced = update.traced;
  const TensorView& parameter = *update.inputs[0];
  const std::size_t input_count = update.inputs.size();
  std::pmr::polymorphic_allocator<> allocator(&memory_);
  const auto bind_array = [&](std::size_t array) -> const TensorView* {
    if (array >= traced.operands.size()) {
      const ir::Temporary& random =
          get_default_plan(traced.program).temporaries[array - traced.operands.size()];
      const std::uint32_t key = get_random_key(update.make_call(), random);
      return allocator.new_object<TensorView>(
          make_random_tensor(key, parameter.shape(), parameter));
    }
    if (array >= input_count) return update.inputs[array - input_count];
    if (array <= traced.count_written()) return update.inputs[array];
    constexpr std::array<std::int64_t, kMaxRank> kZeros{};
    const TensorView& scale = *update.inputs[array];
    return allocator.new_object<TensorView>(
        make_view_beside(scale, scale.data(), scale.dtype(), parameter.shape(),
                         Dims(kZeros.data(), parameter.rank())));
  };

  const auto& arrays = traced.kernel->arrays;
  const std::span tensors(allocator.allocate_object<const TensorView*>(arrays.size()),
                          arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) tensors[i] = bind_array(arrays[i].array);
  return {
      {tensors, traced.kernel_scalars.data(), update.context.stream, update.indices,
       &update.context.workspace, update.indices == nullptr ? 0 : find_gradient_operand(traced)},
      traced.kernel->pass.get()};
}

}  // namespace tilewise::detail
