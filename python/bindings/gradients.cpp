// sum_squares and coalesce_rows, from which tilewise.torch computes the norm of gradients.
#include "call/gradients.h"

#include <map>

#include "call/checks.h"
#include "call/update.h"
#include "program/dtypes.h"
#include "python/bindings/bind.h"
#include "python/bindings/gpu.h"
#include "python/bindings/libraries.h"
#include "python/bindings/threads.h"

namespace tilewise::python {
namespace {

nb::object allocate_contiguous(const Array& lead, DType dtype, Dims shape) {
  const TensorView model(static_cast<void*>(nullptr), dtype, shape);
  return pytorch::allocate(lead.object(), dtype, shape, model.strides());
}

/// The tensors on one device.
struct DeviceGroup {
  const Array& lead;
  std::vector<const TensorView*> views{};
  std::int64_t element_count = 0;
};

nb::object sum_group_squares(const char* function, const DeviceGroup& group) {
  nb::object sum = allocate_contiguous(group.lead, DType::float64, {});
  const Array result({function, "the sum", sum});
  LibraryWorkspace workspace(function, result);
  const cuda::CallContext context{function, result.stream(), workspace};
  run_engine(group.element_count,
             [&] { detail::sum_squares(context, group.views, result.view()); });
  return sum;
}

/// One sum for each of the tensors' devices, on that device.
nb::list sum_gradient_squares(const char* function, const nb::list& tensors) {
  std::vector<Array> arrays;
  arrays.reserve(tensors.size());     // So that the views never move.
  std::map<int, DeviceGroup> groups;  // The CPU is -1.
  for (const nb::handle tensor : tensors) {
    const Array& array = arrays.emplace_back(view_gradient({function, "a gradient", tensor}));
    const int device = detail::is_on_gpu(array.view()) ? array.view().device_id() : -1;
    DeviceGroup& group = groups.try_emplace(device, DeviceGroup{array}).first->second;
    group.views.push_back(&array.view());
    group.element_count += array.view().size();
  }
  if (!arrays.empty()) pytorch::require_no_tracer(function);
  nb::list sums;
  for (const auto& [device, group] : groups) sums.append(sum_group_squares(function, group));
  return sums;
}

nb::tuple coalesce_gradient(const char* function, nb::handle values_object,
                            nb::handle indices_object, std::int64_t row_count) {
  const Array values({function, "a gradient", values_object});
  const Array indices({function, "indices", indices_object});
  detail::check_sparse_gradient(function, values.view(), indices.view(), row_count);
  const nb::object sums_object = allocate_contiguous(
      values, detail::get_sum_dtype(values.view().dtype()), values.view().shape());
  const nb::object rows_object = allocate_contiguous(values, DType::int64, indices.view().shape());
  const Array sums({function, "the sums", sums_object});
  const Array rows({function, "the rows", rows_object});
  LibraryWorkspace workspace(function, values);
  const cuda::CallContext context{function, values.stream(), workspace};
  std::int64_t count = 0;
  run_engine(values.view().size(), [&] {
    count = detail::coalesce_rows(context, values.view(), indices.view(), row_count, sums.view(),
                                  rows.view());
  });
  const nb::slice distinct(count);
  return nb::make_tuple(sums_object[distinct], rows_object[distinct]);
}

}  // namespace

Array view_gradient(const Argument& argument) {
  if (!pytorch::owns(argument.object))
    argument.throw_error<TypeError>(" is of type ", argument.type_name(), " but must be a tensor");
  const std::optional<TensorView> plain = pytorch::try_view_plain(argument.object);
  Array gradient = plain ? Array(argument.object, *plain) : Array(argument);
  if (!ir::is_floating(gradient.view().dtype()))
    argument.throw_error<TypeError>(" is ", gradient.view().dtype(), " but must be floating-point");
  return gradient;
}

void bind_gradients(nb::module_& module) {
  module.def("sum_squares", sum_gradient_squares);
  module.def("coalesce_rows", coalesce_gradient);
}

}  // namespace tilewise::python
