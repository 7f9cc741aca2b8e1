// Reading a sparse call's indices.
#pragma once

#include <cstring>

#include "tilewise/tensor_view.h"

namespace tilewise::detail {

/// Reads element `index` of an array of T at any address.
template <class T>
T load_unaligned(const std::byte* data, std::int64_t index) {
  T value;
  std::memcpy(&value, data + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

/// Calls visit(position, row) for each element of a rank-1 view of int32 or int64.
template <class Visit>
void for_each_index(const TensorView& indices, Visit visit) {
  const std::byte* const data = indices.data();
  const std::int64_t count = indices.shape()[0];
  const std::int64_t stride = indices.strides()[0];
  const auto walk = [&]<class Index>(Index) {
    for (std::int64_t i = 0; i < count; ++i)
      visit(i, std::int64_t{load_unaligned<Index>(data, i * stride)});
  };
  if (indices.dtype() == DType::int32) return walk(std::int32_t());
  walk(std::int64_t());
}

}  // namespace tilewise::detail
