// The rules for a call's arguments. Each function throws if one is broken.
#pragma once

#include "call/call.h"

namespace tilewise::detail {

/// A sparse call's input has its own number of rows, and may share no memory with an output.
enum class Rows { dense, sparse };

/// An operator that serves only to name things in the errors of these functions.
inline Operator make_signature(const char* name, std::span<const Operand> operands) {
  return {name, operands, {}, 0, nullptr, nullptr};
}

void check_rank(const char* function, const char* name, int rank);

/// The rank, shape and strides are within the limits.
void check_extents(const char* function, const char* name, const TensorView& view);

/// The view describes real memory, on the same device as the operator's first tensor.
void check_view(const Operator& op, const char* name, const TensorView& view,
                const TensorView& lead);

/// The views are valid, and their types and shapes agree. Outputs may be left off.
void check_tensors(const Operator& op, Tensors tensors, Rows rows);

/// That operand has the first one's shape, or its shape after the rows if it is summed.
void check_shape(const Operator& op, Tensors tensors, std::size_t index, Rows rows);

/// What is written is writable, and overlaps only what it may.
void check_writes(const Operator& op, Tensors tensors, Rows rows);

/// There is one index for each row of the input, each names a row, and nothing overwrites them.
/// On a GPU, the engine checks their values. `row_count` is the first tensor's by default.
void check_indices(const Operator& op, Tensors tensors, const TensorView& indices,
                   std::optional<std::int64_t> row_count = {});

[[noreturn]] void throw_index_error(const Operator& op, std::int64_t position, std::int64_t row,
                                    std::int64_t rows);

/// The engine can reach the tensors.
void check_engine(const Operator& op, const TensorView& lead, Engine engine);

constexpr bool is_kernel_dtype(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

inline bool is_on_gpu(const TensorView& view) { return view.device() == Device::cuda; }

inline bool is_element_aligned(const TensorView& view) {
  return (reinterpret_cast<std::uintptr_t>(view.data()) & (size_of(view.dtype()) - 1)) == 0;
}

}  // namespace tilewise::detail
