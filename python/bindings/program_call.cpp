#include "python/bindings/program_call.h"

#include <memory_resource>

#include "call/checks.h"
#include "python/bindings/gpu.h"
#include "python/bindings/threads.h"

namespace tilewise::python {

void run_program(detail::ProgramCall call, std::span<const Array* const> inputs, const Array& lead,
                 std::span<const nb::handle> targets, std::span<nb::object> outputs) {
  const char* const name = call.program.name.c_str();
  // On the stack, because the heap would take much of a small call's time.
  alignas(Array) std::array<std::byte, 8 << 10> storage;
  std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
  std::pmr::vector<const TensorView*> views(&memory);
  views.reserve(inputs.size() + targets.size());
  for (const Array* input : inputs) views.push_back(&input->view());
  const detail::Tensors input_views(views);
  detail::check_program_inputs(call, input_views);

  std::pmr::vector<Array> arrays(&memory);
  std::pmr::vector<Tensor> allocations(&memory);
  std::pmr::vector<const Array*> given(&memory);
  arrays.reserve(targets.size());  // So that the views never move.
  allocations.reserve(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    outputs[i] = nb::borrow(targets[i]);
    if (!targets[i]) {
      const TensorView model = detail::describe_output(call.program, input_views, i);
      if (!detail::is_on_gpu(model)) {
        views.push_back(&allocations.emplace_back(Tensor::like(model)).view());
        continue;
      }
      outputs[i] = lead.allocate(model.dtype(), model.shape(), model.strides());
    }
    const Array& array =
        arrays.emplace_back(Argument{name, call.operands[views.size()].name, outputs[i]});
    views.push_back(&array.view());
    if (targets[i]) given.push_back(&array);
  }

  CallStreams streams(name, lead);
  for (const Array* input : inputs) streams.add(*input);
  for (const Array& array : arrays) streams.add(array);
  LibraryWorkspace workspace(name, lead);
  call.options.stream = streams.get_stream();
  call.workspace = &workspace;
  std::int64_t element_count = 0;
  for (const TensorView* view : views) element_count = std::max(element_count, view->size());
  run_engine(element_count, [&] {
    detail::run_program(call, views,
                        given.empty() ? detail::Outputs::allocated : detail::Outputs::given);
  });
  streams.finish();
  Array::mark_written(given);

  auto allocation = allocations.begin();
  for (nb::object& output : outputs) {
    if (!output) output = lead.adopt(std::move(*allocation++));
  }
}

}  // namespace tilewise::python
