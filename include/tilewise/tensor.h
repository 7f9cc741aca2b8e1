// The result of a call that was given no `out`.
#pragma once

#include <memory>
#include <span>

#include "tilewise/runtime.h"
#include "tilewise/tensor_view.h"

namespace tilewise {

/// Owns dense memory, and can be passed to any operator.
class Tensor {
 public:
  /// Uninitialised, in row-major order.
  static Tensor empty(DType dtype, Dims shape);

  /// Uninitialised, with the shape, type and device of `model`, and its order of dimensions in
  /// memory. CUDA memory is allocated and freed in the order of `stream`, which must outlive it.
  static Tensor like(const TensorView& model, Stream stream = nullptr);

  const TensorView& view() const { return view_; }
  operator const TensorView&() const { return view_; }

  /// The elements in memory order. Throws unless they are of type T, on the CPU.
  template <Element T>
  std::span<T> values() const& {
    require_values(dtype_of<T>);
    return {reinterpret_cast<T*>(view_.data()), static_cast<std::size_t>(view_.size())};
  }
  template <Element T>
  void values() const&& = delete;  // The span would outlive the memory.

 private:
  struct Free {
    Device device;
    int device_id;
    Stream stream;
    std::size_t capacity;

    void operator()(void* memory) const;
  };

  Tensor(const TensorView& model, Dims strides, Stream stream);
  TensorView allocate(const TensorView& model, Dims strides, Stream stream);
  void require_values(DType dtype) const;

  std::unique_ptr<void, Free> memory_;
  TensorView view_;
};

}  // namespace tilewise
