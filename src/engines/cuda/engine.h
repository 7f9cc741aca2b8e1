// The CUDA engine. Every call must have been checked, and must not be empty.
#pragma once

#include <memory>

#include "call/call.h"
#include "program/pass.h"

namespace tilewise::cuda {

bool is_available();

/// Throws CudaError, with the reason, unless there is a driver, a GPU and NVRTC.
void require_gpu(const char* function);

/// Replaces kCurrentDevice with that device's number.
int resolve_device(int device_id);

void* allocate(std::size_t bytes, int device_id, Stream stream);
void release(void* memory, int device_id, Stream stream) noexcept;

/// Makes further work on `later` wait for the work that is now on `earlier`.
void order_streams(const char* function, int device_id, Stream earlier, Stream later);

void run_dense(const detail::Operator& op, const detail::Call& call);

/// `call.params` are the pass's scalar words. Scratch memory comes from `call.workspace`.
void run_pass(const ir::Pass& pass, const detail::Call& call);

/// Writes 0, 1, 2 and so on to a contiguous tensor of float32 or float64.
void fill_indices(const char* function, const TensorView& indices, Stream stream);

/// For calls that write no memory in common. Their operands have one shape, and are float32,
/// float16, bfloat16 or of kRandomDType. An input may have only strides of 0.
void run_multi_tensor(std::span<const detail::OperatorCall> calls);

class SparseUpdate;

/// The kernels, sorted indices and scratch memory of some sparse calls.
class SparsePlan {
 public:
  /// Writes no operand, and waits once for each stream. Throws IndexError if an index is out of
  /// range. With no calls, it does not touch CUDA.
  explicit SparsePlan(std::span<const detail::OperatorCall> calls);
  ~SparsePlan();

  /// Enqueues the calls in order.
  void run() const;

 private:
  std::vector<std::unique_ptr<SparseUpdate>> updates_;
};

/// Where the functions below run, and what their errors start with.
struct CallContext {
  const char* function;
  Stream stream;
  Workspace& workspace;
};

/// Writes the sum of the squares of all their elements to `result`, a float64 of rank 0. They are
/// of any floating dtypes and strides, and may be empty. The sum is within 2^-20, and is the same
/// in every run. It does not synchronize.
void sum_squares(const CallContext& context, detail::Tensors tensors, const TensorView& result);

/// Groups the rows of `values`, which has one for each of `indices`. Returns the number of distinct
/// indices, writes them in increasing order to the start of `rows`, and writes their sums to the
/// start of `sums`, with the bits that a sparse call computes. `rows` is contiguous int64 and
/// `sums` is contiguous float32 or float64, with the shapes of `indices` and `values`. It
/// synchronizes, and throws IndexError unless every index is at least 0 and less than `row_count`.
std::int64_t coalesce_rows(const CallContext& context, const TensorView& values,
                           const TensorView& indices, std::int64_t row_count,
                           const TensorView& sums, const TensorView& rows);

/// dense[i] = table[rows[i]], for a contiguous `dense` and contiguous int64 `rows`. They have one
/// floating dtype, or else `table` is of kRandomDType and `dense` is float32 or float64.
void gather_rows(const CallContext& context, const TensorView& table, const TensorView& rows,
                 const TensorView& dense);

/// table[rows[i]] = dense[i], likewise. The rows are distinct.
void scatter_rows(const CallContext& context, const TensorView& table, const TensorView& rows,
                  const TensorView& dense);

}  // namespace tilewise::cuda
