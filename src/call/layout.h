// The operands' common index space, in as few dimensions as their strides allow.
#pragma once

#include <array>

#include "call/call.h"

namespace tilewise::detail {

/// Dimensions by increasing size of stride, then of extent, then in row-major order. One with a
/// stride of 0 keeps its row-major position. PyTorch has the same rule, so that torch.empty_like
/// predicts the strides of a result.
std::array<int, kMaxRank> sort_dimensions(const TensorView& view);

/// The strides of a tensor with no gaps that has `model`'s shape and order of dimensions.
std::array<std::int64_t, kMaxRank> compute_dense_strides(const TensorView& model);

/// Whether an axis of more than one element has a stride of 0.
bool is_broadcast(const TensorView& view);

struct Layout {
  struct Dimension {
    std::int64_t extent;
    PerOperand<std::int64_t> strides;  // In bytes.
  };

  /// Follows the memory order of the last tensor, and ignores dimensions before `first_dim`.
  /// The tensors must have been checked, and must not be empty.
  explicit Layout(Tensors tensors, int first_dim = 0);

  /// Follows the memory order of `lead`. If `has_rows`, dims[0] is the last axis and no other.
  Layout(Tensors tensors, const TensorView& lead, bool has_rows);

  /// Whether an operand's innermost dimension has no gaps.
  bool is_packed(int operand) const { return dims[0].strides[operand] == sizes[operand]; }
  bool all_packed() const;
  bool is_contiguous() const { return rank == 1 && all_packed(); }

  int operands;
  int rank = 0;  // At least 1.
  PerOperand<std::byte*> origins;
  PerOperand<std::int64_t> sizes;        // Bytes an element.
  std::array<Dimension, kMaxRank> dims;  // Innermost first.

 private:
  /// Adds the axes from `first_dim` to before `end_dim`, and merges none into the present ones.
  void merge_dimensions(Tensors tensors, const TensorView& lead, int first_dim, int end_dim);
};

}  // namespace tilewise::detail
