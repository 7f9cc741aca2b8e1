#include "call/layout.h"

#include <algorithm>

namespace tilewise::detail {

std::array<int, kMaxRank> sort_dimensions(const TensorView& view) {
  const auto size = [&](int dim) {
    const auto stride = static_cast<std::uint64_t>(view.strides()[dim]);
    return std::pair(view.strides()[dim] < 0 ? -stride : stride, view.shape()[dim]);
  };
  // Insertion sort, because std::stable_sort allocates.
  std::array<int, kMaxRank> order{};
  const int rank = view.rank();
  for (int placed = 0; placed < rank; ++placed) {
    const int dim = order[placed] = rank - 1 - placed;
    if (view.strides()[dim] == 0) continue;
    for (int index = placed, inner = placed - 1; inner >= 0; --inner) {
      if (view.strides()[order[inner]] == 0) continue;
      if (size(order[inner]) <= size(dim)) break;
      std::swap(order[inner], order[index]);
      index = inner;
    }
  }
  return order;
}

std::array<std::int64_t, kMaxRank> compute_dense_strides(const TensorView& model) {
  std::array<std::int64_t, kMaxRank> strides{};
  const auto order = sort_dimensions(model);
  std::int64_t stride = 1;
  for (const int dim : std::span(order).first(model.rank())) {
    strides[dim] = stride;
    stride *= std::max<std::int64_t>(model.shape()[dim], 1);
  }
  return strides;
}

bool is_broadcast(const TensorView& view) {
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (view.strides()[dim] == 0 && view.shape()[dim] > 1) return true;
  }
  return false;
}

Layout::Layout(Tensors tensors, int first_dim) : operands(static_cast<int>(tensors.size())) {
  const TensorView& lead = *tensors.back();
  bool contiguous = first_dim == 0;
  for (int i = 0; i < operands; ++i) {
    origins[i] = tensors[i]->data();
    dims[0].strides[i] = sizes[i] = size_of(tensors[i]->dtype());
    contiguous = contiguous && tensors[i]->is_contiguous();
  }
  dims[0].extent = contiguous ? lead.size() : 1;
  if (!contiguous) merge_dimensions(tensors, lead, first_dim, lead.rank());
  rank = std::max(rank, 1);
}

Layout::Layout(Tensors tensors, const TensorView& lead, bool has_rows)
    : operands(static_cast<int>(tensors.size())) {
  for (int i = 0; i < operands; ++i) {
    origins[i] = tensors[i]->data();
    dims[0].strides[i] = sizes[i] = size_of(tensors[i]->dtype());
  }
  dims[0].extent = 1;
  int end_dim = lead.rank();
  if (has_rows && end_dim > 0) {
    dims[rank++].extent = lead.shape()[--end_dim];
    for (int i = 0; i < operands && dims[0].extent > 1; ++i) {
      dims[0].strides[i] *= tensors[i]->strides()[end_dim];
    }
  }
  merge_dimensions(tensors, lead, 0, end_dim);
  rank = std::max(rank, 1);
}

void Layout::merge_dimensions(Tensors tensors, const TensorView& lead, int first_dim, int end_dim) {
  const int first_merged = rank;
  const auto order = sort_dimensions(lead);
  for (const int source : std::span(order).first(lead.rank())) {
    const std::int64_t extent = lead.shape()[source];
    if (source < first_dim || source >= end_dim || extent == 1) continue;
    Dimension& dim = dims[rank];
    bool continues_inner = rank > first_merged;
    for (int i = 0; i < operands; ++i) {
      std::int64_t stride = tensors[i]->strides()[source] * sizes[i];
      if (lead.strides()[source] < 0) {  // Walks it backwards, which is forwards in memory.
        origins[i] += stride * (extent - 1);
        stride = -stride;
      }
      dim.strides[i] = stride;
      continues_inner =
          continues_inner && stride == dims[rank - 1].strides[i] * dims[rank - 1].extent;
    }
    if (continues_inner) {
      dims[rank - 1].extent *= extent;
    } else {
      dim.extent = extent;
      ++rank;
    }
  }
}

bool Layout::all_packed() const {
  for (int i = 0; i < operands; ++i) {
    if (!is_packed(i)) return false;
  }
  return true;
}

}  // namespace tilewise::detail
