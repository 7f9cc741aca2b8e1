#include "engines/cpu/sample_kernels.h"

#include "engines/cpu/stages.h"
#include "program/axes.h"
#include "program/inline_operator.h"
#include "program/parameters.h"
#include "program/sample_calls.h"
#include "program/text.h"
#include "program/trace_operator.h"

namespace tilewise::cpu {
namespace {

using detail::Operator;

// Further variants are left to the JIT, so that a loop over a parameter cannot stall the build.
constexpr std::size_t kMaxKernelsPerOperator = 64;

std::vector<DType> assign_dtypes(const Operator& op, DType main, DType state, DType input) {
  std::vector<DType> dtypes;
  for (const auto [name, role] : op.operands) {
    dtypes.push_back(role == Role::state ? state : (role == Role::input ? input : main));
  }
  return dtypes;
}

/// The combinations that the call layer accepts, some of them repeatedly.
std::vector<std::vector<DType>> list_dtype_combinations(const Operator& op) {
  std::vector<std::vector<DType>> combinations;
  for (const DType main : {DType::float32, DType::bfloat16, DType::float16}) {
    for (const DType state : {DType::float32, main}) {
      for (const DType input : {main, op.has_sparse_form ? DType::float32 : main}) {
        combinations.push_back(assign_dtypes(op, main, state, input));
      }
    }
  }
  return combinations;
}

void add_kernel(SampleKernels& kernels, const ir::Program& program, int row_input_count = 0) {
  kernels.emplace(KernelKey{to_text(program), row_input_count}, program);
}

void add_variant(SampleKernels& kernels, const ir::Trace& trace) {
  if (!trace.is_elementwise) return;  // Its passes depend on the shapes.
  add_kernel(kernels, make_program(trace));
}

void add_dense_kernel(SampleKernels& kernels, const ir::Pass& pass) {
  std::vector<DType> dtypes;
  for (const ir::ProgramOperand& operand : pass.program.operands) dtypes.push_back(operand.dtype);
  const std::vector<ir::Word> scalars(pass.params_size / sizeof(ir::Word));
  add_variant(kernels, ir::trace_operator(pass, scalars.data(), dtypes.data()));
}

void add_stage_kernels(SampleKernels& kernels, const ir::Pass& pass,
                       const LayoutClass& layout_class) {
  const StagedPass staged = split_into_stages(pass, layout_class);
  for (std::size_t i = 0; i < staged.programs.size(); ++i) {
    add_kernel(kernels, staged.programs[i], staged.operand_classes[i].row_input_count);
  }
}

/// The kernels for contiguous operands of any extents, and for inputs that are one expanded number.
void add_pass_kernels(SampleKernels& kernels, const ir::PlannedPass& planned) {
  const ir::Pass& pass = *planned.pass;
  const ir::Axes all_axes = ir::get_all_axes(static_cast<int>(planned.extents.size()));
  bool is_dense = pass.is_elementwise();
  bool has_several_rows = pass.has_row_reductions && planned.extents.size() > 1;
  for (std::size_t i = 0; i < pass.operands.size(); ++i) {
    const ir::Axes axes = pass.operand_axes[i];
    is_dense = is_dense && axes == all_axes &&
               is_dense_dtype(pass.program.operands[i].dtype, pass.program.get_precision());
    has_several_rows = has_several_rows || (axes != 0 && axes != all_axes);  // Or its axes merge.
  }
  if (is_dense) add_dense_kernel(kernels, pass);
  const LayoutClass long_rows = get_default_layout_class(pass);
  add_stage_kernels(kernels, pass, long_rows);
  if (has_several_rows) add_stage_kernels(kernels, pass, {long_rows.row_inputs, true});
}

SampleKernels list_tensor_kernels(const Operator& op) {
  SampleKernels kernels;
  for (const ir::TensorProgram* program : ir::list_sample_programs(op)) {
    const ir::Precision precision = program->program.get_precision();
    if (precision == ir::Precision::float64) continue;
    for (const ir::PlannedPass& planned : program->get_plan({precision, true}).passes) {
      add_pass_kernels(kernels, planned);
    }
  }
  return kernels;
}

/// The kernel of an optimizer's step. A sparse call stages float32 sums and random numbers.
void add_step_variant(SampleKernels& kernels, const Operator& op, const void* params, DType main,
                      DType state, bool is_sparse) {
  ir::Builder builder;
  builder.reset(op.name);
  const std::vector<DType> dtypes =
      assign_dtypes(op, main, state, is_sparse ? DType::float32 : main);
  std::vector<ir::Expression> inputs;
  for (const auto [name, role] : op.operands.first(op.operands.size() - 1)) {
    inputs.push_back(builder.add_input(name, dtypes[inputs.size()], {2, 2}, role == Role::state));
  }
  ir::record_operator_call(builder, op, params, inputs);
  const ir::Plan& plan = builder.finish().get_plan({ir::Precision::single, true, is_sparse});
  if (plan.passes.size() == 1) add_dense_kernel(kernels, *plan.passes[0].pass);
}

void add_step_variants(SampleKernels& kernels, const Operator& op, const void* params) {
  constexpr std::pair<DType, DType> kMainAndState[] = {{DType::float32, DType::float32},
                                                       {DType::bfloat16, DType::float32},
                                                       {DType::float16, DType::float32},
                                                       {DType::bfloat16, DType::bfloat16}};
  for (const auto& [main, state] : kMainAndState) {
    if (op.has_float32_state && state != DType::float32) continue;
    add_step_variant(kernels, op, params, main, state, false);
    if (op.has_sparse_form) add_step_variant(kernels, op, params, main, state, true);
  }
}

}  // namespace

SampleKernels list_sample_kernels(const Operator& op) {
  if (op.is_tensor_operator) return list_tensor_kernels(op);
  SampleKernels kernels;
  for (const detail::ParamsBuffer& params : list_sample_params(op)) {
    if (kernels.size() >= kMaxKernelsPerOperator) break;
    if (op.step_offset) {
      add_step_variants(kernels, op, params.data());
      continue;
    }
    for (const std::vector<DType>& dtypes : list_dtype_combinations(op)) {
      add_variant(kernels, ir::trace_operator(op, params.data(), dtypes.data()));
    }
  }
  return kernels;
}

}  // namespace tilewise::cpu
