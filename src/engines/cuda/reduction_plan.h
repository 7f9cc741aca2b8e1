// How a pass with reductions is divided among threads.
#pragma once

#include "engines/cuda/variant.h"
#include "program/pass.h"

namespace tilewise::cuda {

/// It depends on the pass and the tensors' layout but not on the GPU, and so does every sum's
/// order.
class ReductionPlan {
 public:
  ReductionPlan(const ir::Pass& pass, detail::Tensors tensors);

  int count_block_threads() const;

  /// How many elements of each output one block of the combining kernel has.
  int choose_combine_width() const;

  detail::Layout layout;  // The row, then the dimensions within a group, then the others.
  Variant variant;
  ReductionArguments arguments{};  // Except the scratch memory and the stage.
  int reduced_output_count;

 private:
  /// Returns whether the row is one of the reduced dimensions.
  bool arrange_dimensions(const ir::Pass& pass, detail::Tensors tensors);
  int choose_element_count(const ir::Program& program) const;
  void divide_columns(bool has_row_reductions);
  void divide_rows();

  bool has_column_totals() const { return reduced_output_count > 0 && !variant.reduces_columns; }
  std::int64_t get_row_length() const { return layout.dims[0].extent; }

  Int64 group_count_ = 1;
};

}  // namespace tilewise::cuda
