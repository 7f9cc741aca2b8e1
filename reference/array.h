// A vector whose element type is chosen at run time.
#pragma once

#include <array>
#include <vector>

#include "tilewise/tensor.h"

namespace tilewise::reference {

inline constexpr std::array kFloatDTypes{DType::float32, DType::float16, DType::bfloat16};

float load(DType dtype, const std::byte* element);
void store(DType dtype, std::byte* element, float value);
float round_to_dtype(DType dtype, float value);

/// Allocated as the library allocates its results, and zero-filled.
class Array {
 public:
  Array(DType dtype, std::int64_t size);
  Array(const Array& other);
  Array(Array&&) = default;
  Array& operator=(const Array& other) { return *this = Array(other); }
  Array& operator=(Array&&) = default;
  ~Array() = default;

  DType dtype() const { return tensor_.view().dtype(); }
  std::int64_t size() const { return tensor_.view().shape()[0]; }
  std::int64_t bytes() const { return size() * size_of(dtype()); }
  std::byte* address(std::int64_t i = 0) const {
    return tensor_.view().data() + i * size_of(dtype());
  }

  float operator[](std::int64_t i) const { return load(dtype(), address(i)); }
  void set(std::int64_t i, float value) const { store(dtype(), address(i), value); }

  const TensorView& view() const { return tensor_.view(); }
  TensorView view(Dims shape, Dims strides = {}, std::int64_t offset = 0) const {
    return {address(offset), dtype(), shape, strides};
  }

 private:
  Tensor tensor_;
};

/// One array for each operand.
using Arrays = std::vector<Array>;

std::vector<TensorView> make_views(const Arrays& arrays);

}  // namespace tilewise::reference
