// The launches of a pass.
#include "engines/cuda/engine.h"
#include "engines/cuda/indexer.h"
#include "engines/cuda/launcher.h"
#include "engines/cuda/reduction_plan.h"
#include "program/trace_operator.h"

namespace tilewise::cuda {
namespace {

void launch_reduction(const ir::Pass& pass, const detail::Call& call) {
  Launcher launcher(call);
  const ReductionPlan plan(pass, call.tensors);
  const ir::Trace& trace =
      ir::trace_operator(pass, call.params, detail::get_dtypes(call.tensors).data());
  const Kernel& kernel = find_kernel(trace, plan.variant, launcher.gpu);
  const std::vector<ir::Word> words = kernel.convert_scalars(trace);
  const IndexerArgument layout(plan.layout, 1);
  const void* const scalars = launcher.prepare_argument(kernel, std::as_bytes(std::span(words)));
  const void* const indexer = launcher.prepare_argument(kernel, layout.get_bytes());

  ReductionArguments arguments = plan.arguments;
  const DType dtype = kernel.arithmetic_dtype;
  const bool is_split = plan.variant.row_mode == RowMode::split && kernel.stage_count > 0;
  if (is_split) {
    const std::int64_t row_count = arguments.group_count.value * arguments.group_size;
    arguments.row_partials = launcher.get_workspace().allocate(
        dtype, row_count * kernel.row_reduction_count * arguments.column_split_count.value);
  }
  if (arguments.partial_count > 1) {
    arguments.partials = launcher.get_workspace().allocate(
        dtype, plan.reduced_output_count * arguments.partial_count * arguments.output_size);
  }

  for (int stage = is_split ? 0 : kernel.stage_count; stage <= kernel.stage_count; ++stage) {
    arguments.stage = stage;
    launch(launcher.gpu, launcher.stream, kernel.main,
           count_blocks(arguments.team_count, arguments.teams_per_block),
           {scalars, indexer, &arguments}, plan.count_block_threads());
  }
  if (arguments.partial_count > 1) {
    const int width = plan.choose_combine_width();
    launch(launcher.gpu, launcher.stream, kernel.combine,
           count_blocks(arguments.output_size, width), {indexer, &arguments, &width},
           kMaxThreadCount);
  }
}

}  // namespace

void run_pass(const ir::Pass& pass, const detail::Call& call) {
  if (pass.is_elementwise()) return run_dense(pass, call);
  run_named(pass.name, [&] { launch_reduction(pass, call); });
}

void fill_indices(const char* function, const TensorView& indices, Stream stream) {
  run_named(function, [&] {
    Gpu& gpu = Gpu::get(indices.device_id());
    const std::byte* const data = indices.data();
    const std::int64_t count = indices.size();
    const bool is_float64 = indices.dtype() == DType::float64;
    launch(gpu, stream, find_utility_kernels(gpu).fill_indices, count_blocks(count, kThreadCount),
           {&data, &count, &is_float64});
  });
}

}  // namespace tilewise::cuda
