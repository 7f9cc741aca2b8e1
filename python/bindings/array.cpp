#include "python/bindings/array.h"

#include <cmath>

#include "call/layout.h"
#include "python/bindings/libraries.h"
#include "tilewise/formula.h"

namespace tilewise::python {

Array::Array(const Argument& argument)
    : object_(argument.object),
      library_(numpy::owns(object_)     ? Library::numpy
               : pytorch::owns(object_) ? Library::pytorch
               : cupy::owns(object_)    ? Library::cupy
                                        : Library::other),
      view_(library_ == Library::numpy     ? numpy::view(argument)
            : library_ == Library::pytorch ? pytorch::view(argument, export_)
            : library_ == Library::cupy    ? cupy::view(argument)
                                           : dlpack::view(argument, export_)) {}

Array::Array(const Argument& argument, CheckedTensor)
    : object_(argument.object),
      library_(Library::pytorch),
      view_(pytorch::view_memory(argument, export_)) {}

void Array::mark_written(std::span<const Array* const> arrays) {
  std::array<nb::handle, kMaxOperands> tensors;
  std::size_t count = 0;
  for (const Array* array : arrays) {
    if (array->library_ == Library::pytorch) tensors[count++] = array->object_;
  }
  if (count > 0) pytorch::mark_written(std::span(tensors).first(count));
}

Stream Array::stream() const {
  if (view_.device() != Device::cuda) return nullptr;
  return library_ == Library::pytorch ? pytorch::current_stream(view_.device_id())
                                      : cupy::current_stream(view_.device_id());
}

nb::object Array::allocate(DType dtype, Dims shape, Dims strides) const {
  return is_pytorch() ? pytorch::allocate(object_, dtype, shape, strides)
                      : cupy::allocate(view_.device_id(), dtype, shape, strides);
}

nb::object Array::allocate_like(const Array& model, bool keep_order) const {
  if (keep_order && is_pytorch() && model.is_pytorch()) return pytorch::empty_like(model.object_);
  const TensorView& view = model.view_;
  const TensorView row_major(view.data(), view.dtype(), view.shape());
  const auto strides = detail::compute_dense_strides(keep_order ? view : row_major);
  return allocate(view.dtype(), view.shape(), Dims(strides.data(), view.rank()));
}

nb::tuple Array::sort() const {
  return is_pytorch() ? pytorch::sort(object_) : cupy::sort(object_, view_.device_id());
}

nb::object Array::adopt(Tensor&& result) const {
  if (library_ == Library::numpy) return numpy::adopt(std::move(result));
  if (library_ == Library::pytorch) return pytorch::adopt(std::move(result));
  return dlpack::adopt(std::move(result), object_);
}

namespace {

/// The element of a NumPy scalar or of an array, or else the argument itself.
inline nb::object unwrap_number(const Argument& argument) {
  nb::object number = nb::borrow(argument.object);
  if (!PyFloat_Check(number.ptr()) && !PyLong_Check(number.ptr())) {
    if (pytorch::owns(number)) pytorch::require_constant(argument);
    try {
      if (nb::hasattr(number, "item")) number = number.attr("item")();
    } catch (const nb::python_error& error) {
      argument.throw_error<ValueError>(" must be one number, but: ", to_text(error.value()));
    }
  }
  return number;
}

}  // namespace

double to_float(const Argument& argument) {
  const nb::object number = unwrap_number(argument);
  const double value = PyFloat_AsDouble(number.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    if (PyLong_Check(number.ptr())) argument.throw_error<ValueError>(" is too large for a float");
    argument.throw_error<TypeError>(" is of type ", argument.type_name(),
                                    " but must be a real number");
  }
  return value;
}

std::int64_t to_integer(const Argument& argument, std::int64_t min, std::int64_t max) {
  const nb::object number = unwrap_number(argument);
  if (std::isfinite(to_float({argument.function, argument.name, number}))) {
    const nb::int_ integer(number);
    if (integer.equal(number) && integer >= nb::int_(min) && integer <= nb::int_(max)) {
      return nb::cast<std::int64_t>(integer);
    }
  }
  argument.throw_error<ValueError>(" is ", to_text(number), " but must be an integer from ", min,
                                   " to ", max);
}

}  // namespace tilewise::python
