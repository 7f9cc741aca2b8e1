#include "tilewise/tensor.h"

#include "buffer_cache.h"
#include "call/checks.h"
#include "call/layout.h"
#include "engines/cuda/engine.h"
#include "throw_error.h"

namespace tilewise {

Tensor Tensor::empty(DType dtype, Dims shape) {
  const TensorView model(static_cast<const void*>(nullptr), dtype, shape);
  detail::check_extents("Tensor::empty", "the tensor", model);
  return {model, {}, nullptr};
}

Tensor Tensor::like(const TensorView& model, Stream stream) {
  if (model.is_contiguous()) return {model, {}, stream};
  detail::check_extents("Tensor::like", "model", model);
  const auto strides = detail::compute_dense_strides(model);
  return {model, Dims(strides.data(), model.rank()), stream};
}

Tensor::Tensor(const TensorView& model, Dims strides, Stream stream)
    : view_(allocate(model, strides, stream)) {}

TensorView Tensor::allocate(const TensorView& model, Dims strides, Stream stream) {
  const std::size_t bytes = model.size() * size_of(model.dtype());
  if (model.device() == Device::cuda) {
    // A result stays on its device when another becomes current.
    const int device_id = cuda::resolve_device(model.device_id());
    memory_ = {cuda::allocate(bytes, device_id, stream), {Device::cuda, device_id, stream, bytes}};
    return {memory_.get(), model.dtype(), model.shape(), strides, Device::cuda, device_id};
  }
  const detail::Buffer buffer = detail::acquire_buffer(bytes);
  memory_ = {buffer.allocation, {Device::cpu, 0, nullptr, buffer.capacity}};
  return {buffer.get_data(), model.dtype(), model.shape(), strides};
}

void Tensor::Free::operator()(void* memory) const {
  if (device == Device::cuda) return cuda::release(memory, device_id, stream);
  detail::release_buffer({memory, capacity});
}

void Tensor::require_values(DType dtype) const {
  if (view_.device() == Device::cuda) {
    detail::throw_error<ValueError>("Tensor::values", "the tensor is on cuda; use view().data()");
  }
  if (dtype != view_.dtype()) {
    detail::throw_error<TypeError>("Tensor::values", "the tensor holds ", view_.dtype(), ", not ",
                                   dtype);
  }
}

}  // namespace tilewise
