#include "engines/ascend/engine.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "call/checks.h"
#include "call/layout.h"
#include "engines/ascend/kernel.h"
#include "program/trace_operator.h"
#include "throw_error.h"

namespace tilewise::ascend {
namespace {

/// Copies dimensions 0 to `dim` of a layout whose operands are the source and the destination.
void copy_dimensions(const detail::Layout& layout, int dim, const std::byte* source,
                     std::byte* destination) {
  if (dim < 0) return void(std::memcpy(destination, source, layout.sizes[0]));
  const auto& [extent, strides] = layout.dims[dim];
  for (std::int64_t i = 0; i < extent; ++i) {
    copy_dimensions(layout, dim - 1, source + i * strides[0], destination + i * strides[1]);
  }
}

void copy_tensor(const TensorView& source, const TensorView& destination) {
  const detail::Layout layout(std::array{&source, &destination});
  copy_dimensions(layout, layout.rank - 1, layout.origins[0], layout.origins[1]);
}

LoweredProgram lower_call(const char* name, const ir::Trace& trace, std::int64_t element_count,
                          const sim::Chip& chip) try {
  return lower_program(make_program(trace), trace.scalars, element_count, chip);
} catch (const std::invalid_argument& error) {
  detail::throw_error<ValueError>(name, "engine='ascend-sim' cannot run this: ", error.what());
}

}  // namespace

bool is_available() { return true; }

void run_dense(const detail::Operator& op, const detail::Call& call) {
  const detail::Tensors tensors = call.tensors;
  sim::Options options = sim::options();
  if (options.threads == 0) options.threads = num_threads();
  const ir::Trace& trace = ir::trace_operator(op, call.params, detail::get_dtypes(tensors).data());
  const LoweredProgram program = lower_call(op.name, trace, tensors[0]->size(), options.chip);

  // The kernel takes consecutive elements at aligned addresses, so other tensors go through copies.
  const detail::Layout layout(tensors);
  const auto is_aligned = [](const TensorView* view) { return detail::is_element_aligned(*view); };
  const bool is_direct = layout.is_contiguous() && std::ranges::all_of(tensors, is_aligned);
  detail::PerOperand<std::optional<Tensor>> copies;
  detail::PerOperand<std::byte*> operands{};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorView& tensor = *tensors[i];
    operands[i] = is_direct ? layout.origins[i] : tensor.data();
    if (is_direct || (tensor.is_contiguous() && is_aligned(&tensor))) continue;
    const Tensor& copy = copies[i].emplace(Tensor::empty(tensor.dtype(), tensor.shape()));
    operands[i] = copy.view().data();
    if (is_read(op.operands[i].role)) copy_tensor(tensor, copy);
  }

  launch_kernel(program, operands.data(), trace.scalars, options);

  for (const Transfer& output : program.outputs) {
    if (const auto& copy = copies[output.operand]) copy_tensor(*copy, *tensors[output.operand]);
  }
}

}  // namespace tilewise::ascend
