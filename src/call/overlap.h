// Exact tests for shared memory between strided views.
#pragma once

#include "tilewise/tensor_view.h"

namespace tilewise::detail {

/// The problem is NP-complete, so a search that takes too many steps ends `undecided`.
enum class Overlap { none, some, undecided };

/// The addresses [begin, end) that hold a view that is not empty.
struct AddressRange {
  std::uintptr_t begin;
  std::uintptr_t end;

  bool intersects(const AddressRange& other) const {
    return begin < other.end && other.begin < end;
  }
};

/// Whether a byte belongs to an element of each view. Neither may be empty.
Overlap find_overlap(const TensorView& a, const TensorView& b);

/// Whether two indices of the view name one element.
Overlap find_self_overlap(const TensorView& view);

/// Whether each index names the same element in both views.
bool have_same_elements(const TensorView& a, const TensorView& b);

inline AddressRange get_address_range(const TensorView& view) {
  const std::int64_t size = size_of(view.dtype());
  const auto origin = reinterpret_cast<std::uintptr_t>(view.data());
  if (view.is_contiguous()) return {origin, origin + view.size() * size};
  AddressRange result{origin, origin + size};
  for (int dim = 0; dim < view.rank(); ++dim) {
    const std::int64_t span = (view.shape()[dim] - 1) * view.strides()[dim] * size;
    (span < 0 ? result.begin : result.end) += span;
  }
  return result;
}

}  // namespace tilewise::detail
