// Operations on gradients and on the rows of tables that need no formula, on either device.
// engines/cpu/engine.h describes each one.
#pragma once

#include "engines/cuda/engine.h"

namespace tilewise::detail {

/// Checks its arguments.
void sum_squares(const cuda::CallContext& context, Tensors tensors, const TensorView& result);

/// Throws unless `gradient` is floating-point and has a row for each of `indices`. On the CPU, each
/// index must also be less than `row_count`.
void check_sparse_gradient(const char* function, const TensorView& gradient,
                           const TensorView& indices, std::int64_t row_count);

/// Its arguments must have passed check_sparse_gradient.
std::int64_t coalesce_rows(const cuda::CallContext& context, const TensorView& values,
                           const TensorView& indices, std::int64_t row_count,
                           const TensorView& sums, const TensorView& rows);

void gather_rows(const cuda::CallContext& context, const TensorView& table, const TensorView& rows,
                 const TensorView& dense);
void scatter_rows(const cuda::CallContext& context, const TensorView& table, const TensorView& rows,
                  const TensorView& dense);

}  // namespace tilewise::detail
