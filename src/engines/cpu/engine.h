// The CPU engine. Every call must have been checked, and must not be empty.
#pragma once

#include "call/call.h"
#include "program/pass.h"

namespace tilewise::cpu {

void run_dense(const detail::Operator& op, const detail::Call& call);

/// Shares the elements of all the calls evenly among the threads. They write no memory in common.
/// Their operands have one shape, and are float32, float16, bfloat16 or of kRandomDType.
void run_multi_tensor(std::span<const detail::OperatorCall> calls);

/// `call.params` are the pass's scalar words.
void run_pass(const ir::Pass& pass, const detail::Call& call);

/// The C++ kernels of a pass's stages, for rows along the last axis. Throws ValueError in float64
/// precision, which has none. `table_name` is as for the other generate_source.
std::string generate_source(const ir::Pass& pass, const std::string& table_name);

/// Like run_multi_tensor, for sparse calls. Their kernels read the summed operand and any random
/// input as float32.
void run_sparse(std::span<const detail::OperatorCall> calls);

/// Writes the sum of the squares of all their elements to `result`, a float64 of rank 0. They are
/// of any floating dtypes and strides, and may be empty. The sum is within 2^-20, and has the same
/// bits at any thread count.
void sum_squares(detail::Tensors tensors, const TensorView& result);

/// Groups the rows of `values`, which has one for each of `indices`. Returns the number of distinct
/// indices, writes them in an order that does not depend on the thread count to the start of
/// `rows`, and writes their sums to the start of `sums`, with the bits that a sparse call computes.
/// `rows` is contiguous int64 and `sums` is contiguous float32 or float64, with the shapes of
/// `indices` and `values`. Every index is less than `row_count`.
std::int64_t coalesce_rows(const TensorView& values, const TensorView& indices,
                           std::int64_t row_count, const TensorView& sums, const TensorView& rows);

/// dense[i] = table[rows[i]], for a contiguous `dense` and contiguous int64 `rows`. They have one
/// floating dtype, or else `table` is of kRandomDType and `dense` is float32 or float64.
void gather_rows(const TensorView& table, const TensorView& rows, const TensorView& dense);

/// table[rows[i]] = dense[i], likewise. The rows are distinct.
void scatter_rows(const TensorView& table, const TensorView& rows, const TensorView& dense);

}  // namespace tilewise::cpu
