#include "reference/array.h"

#include <cstring>

namespace tilewise::reference {

float load(DType dtype, const std::byte* element) {
  if (dtype == DType::float16) return *reinterpret_cast<const float16*>(element);
  if (dtype == DType::bfloat16) return *reinterpret_cast<const bfloat16*>(element);
  return *reinterpret_cast<const float*>(element);
}

void store(DType dtype, std::byte* element, float value) {
  if (dtype == DType::float16) *reinterpret_cast<float16*>(element) = float16(value);
  if (dtype == DType::bfloat16) *reinterpret_cast<bfloat16*>(element) = bfloat16(value);
  if (dtype == DType::float32) *reinterpret_cast<float*>(element) = value;
}

float round_to_dtype(DType dtype, float value) {
  if (dtype == DType::float16) return float16(value);
  return dtype == DType::bfloat16 ? bfloat16(value) : value;
}

Array::Array(DType dtype, std::int64_t size) : tensor_(Tensor::empty(dtype, {size})) {
  std::memset(address(), 0, bytes());
}

Array::Array(const Array& other) : tensor_(Tensor::like(other.view())) {
  std::memcpy(address(), other.address(), bytes());
}

std::vector<TensorView> make_views(const Arrays& arrays) {
  std::vector<TensorView> views;
  for (const Array& array : arrays) views.push_back(array.view());
  return views;
}

}  // namespace tilewise::reference
