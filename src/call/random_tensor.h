// Random numbers as a tensor with no memory.
#pragma once

#include <bit>

#include "kernels/program/trace.h"
#include "tilewise/tensor_view.h"

namespace tilewise::detail {

/// The counter of an element of kRandomDType, which is the low half of its address.
inline std::uint32_t get_random_counter(const std::byte* address) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(address));
}

/// A row-major tensor of kRandomDType on `model`'s device, whose first element has the counter
/// `key`. Its addresses are never those of memory.
inline TensorView make_random_tensor(std::uint32_t key, Dims shape, const TensorView& model) {
  constexpr std::uint64_t kBase = std::uint64_t{1} << 54;
  return {std::bit_cast<const void*>(kBase + key),
          ir::kRandomDType,
          shape,
          {},
          model.device(),
          model.device_id()};
}

}  // namespace tilewise::detail
