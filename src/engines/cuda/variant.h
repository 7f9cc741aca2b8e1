// What a kernel is compiled for besides its Program, and the sizes that follow from the two.
#pragma once

#include <cstdint>

#include "call/layout.h"
#include "kernels/cuda/arguments.h"
#include "program/program.h"

namespace tilewise::cuda {

/// Each is a file in kernels/cuda/.
enum class Skeleton : std::uint8_t {
  elementwise,
  multi_tensor,
  strided,
  sparse,
  reduction,
  row_copy,
  sum_squares
};

const char* get_name(Skeleton skeleton);

inline constexpr int kMaxLaneCount = 8;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): members are grouped by purpose.
struct Variant {
  Skeleton skeleton = Skeleton::elementwise;
  int max_lane_count = kMaxLaneCount;  // The elements that the layout allows in one access.
  bool has_many_dims = false;          // More than 2.
  bool has_wide_index = false;         // 64 bits.

  /// The operands that are constant along a row. Or the summed operand of a sparse call, or the
  /// table of a row_copy.
  UInt64 input_mask = 0;

  // The rest are for the reduction skeleton.
  int element_count = 0;  // For each thread.
  RowMode row_mode = RowMode::resident;
  bool reduces_columns = false;  // Whether reduce_sum and reduce_max combine a row's elements.

  bool operator==(const Variant&) const = default;
};

/// For the strided or the reduction skeleton, with the widest accesses that `layout` allows.
Variant choose_row_variant(Skeleton skeleton, const detail::Layout& layout,
                           detail::Tensors tensors);

/// For the elementwise or the strided skeleton.
Variant choose_dense_variant(const detail::Layout& layout, detail::Tensors tensors);

/// For the sparse or the row_copy skeleton. Its Index holds any number up to `max_index`.
Variant choose_indexed_variant(Skeleton skeleton, detail::Tensors tensors,
                               std::size_t masked_operand, std::int64_t max_index);

inline constexpr Variant kSumSquaresVariant{
    .skeleton = Skeleton::sum_squares, .has_many_dims = true, .has_wide_index = true};

/// Every driver and NVRTC allows this much.
inline constexpr int kMaxParameterBytes = 4096;

/// The sizes that a kernel and its launch share.
struct Geometry {
  int lane_count;               // Elements in one access.
  int element_count;            // For each thread.
  int capacity;                 // Of the table of tensors, or of dimensions.
  bool has_indirect_arguments;  // Whether the Scalars and the Indexer are in device memory.
};

Geometry choose_geometry(const ir::Program& program, const Variant& variant);

/// The power of two that bounds a thread's elements, so that they fit in registers and the unrolled
/// formula compiles quickly.
int compute_max_element_count(const ir::Program& program, int registers_per_element);

inline DType get_arithmetic_dtype(const ir::Program& program) {
  return program.get_precision() == ir::Precision::float64 ? DType::float64 : DType::float32;
}

inline int count_registers_per_value(const ir::Program& program) {
  return static_cast<int>(size_of(get_arithmetic_dtype(program)) / sizeof(float));
}

/// The outputs that store a node of this opcode.
UInt64 find_outputs(const ir::Program& program, ir::Opcode opcode);

constexpr std::int64_t count_blocks(std::int64_t size, std::int64_t block_size) {
  return (size + block_size - 1) / block_size;
}

}  // namespace tilewise::cuda
