// What each array library needs, to lend its memory and to take over a result.
#pragma once

#include <optional>
#include <vector>

#include "python/bindings/array.h"

namespace tilewise::python {

namespace numpy {
void import_api();
bool is_scalar(nb::handle object);
bool owns(nb::handle object);
TensorView view(const Argument& argument);
nb::object adopt(Tensor&& result);

// CuPy has the same dtype objects and byte strides.
DType from_descriptor(const Argument& argument, nb::handle descriptor);
nb::object to_descriptor(DType dtype);
void convert_byte_strides(const Argument& argument, DType dtype, Dims shape, Dims bytes,
                          std::span<std::int64_t> strides);
}  // namespace numpy

/// PyTorch is never imported here. It is found once the program has imported it.
namespace pytorch {
bool owns(nb::handle object);

/// For a ZeroTensor, which has no memory, this sets `zeros` and returns a read-only view of it.
TensorView view(const Argument& argument, nb::object& zeros);

nb::object adopt(Tensor&& result);
void mark_written(std::span<const nb::handle> tensors);
Stream current_stream(int device);
nb::object empty_like(nb::handle tensor);
nb::object allocate(nb::handle on_device_of, DType dtype, Dims shape, Dims strides);
nb::tuple sort(nb::handle keys);

/// Quicker than `view`, for a tensor that is known to be nothing but its memory.
TensorView view_memory(const Argument& argument, nb::object& zeros);

/// Empty unless the tensor is of a plain type and is nothing but its memory.
std::optional<TensorView> try_view_plain(nb::handle tensor);

/// For any tensor. An extent that is not an integer is kSymbolicExtent.
DType read_dtype(const Argument& argument);
std::vector<std::int64_t> read_shape(nb::handle tensor);

nb::object to_dtype(DType dtype);

/// Whether it is a SymInt or a SymFloat.
bool is_symbol(nb::handle object);

bool requires_grad(nb::handle tensor);

/// True if PyTorch has not been imported.
bool is_grad_enabled();

/// Whether a mode, a transform, a tracer or the profiler must see this thread's operators.
bool has_active_mode();

/// Rejects a tensor whose derivative autograd is following.
void require_constant(const Argument& argument);

/// Throws under make_fx or torch.jit.trace, which would record a result as a constant.
void require_no_tracer(const char* function);

/// Gives the calling thread the OpenMP thread count of torch.set_num_threads, if PyTorch is
/// imported.
void apply_thread_count();
}  // namespace pytorch

namespace cupy {
bool owns(nb::handle object);
TensorView view(const Argument& argument);
Stream current_stream(int device_id);
nb::object allocate(int device_id, DType dtype, Dims shape, Dims strides);
nb::tuple sort(nb::handle keys, int device_id);
}  // namespace cupy

namespace dlpack {
/// The view lasts as long as `capsule`, which it sets.
TensorView view(const Argument& argument, nb::object& capsule);

/// An array of the library that `model` comes from, or of NumPy if that cannot import one.
nb::object adopt(Tensor&& result, nb::handle model);
}  // namespace dlpack

/// A Python object that frees the result when it dies.
inline nb::capsule make_owner(Tensor&& result) {
  return {new Tensor(std::move(result)),
          [](void* tensor) noexcept { delete static_cast<Tensor*>(tensor); }};
}

inline nb::tuple to_tuple(Dims values) {
  nb::list list;
  for (const std::int64_t value : values) list.append(value);
  return nb::tuple(list);
}

/// A DLDataType, or nanobind's struct of the same shape.
template <class DataType>
DataType to_dlpack(DType dtype) {
  return {static_cast<std::uint8_t>(dtype), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace tilewise::python
