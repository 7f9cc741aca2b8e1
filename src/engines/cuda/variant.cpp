#include "engines/cuda/variant.h"

#include <algorithm>
#include <bit>

#include "engines/cuda/indexer.h"

namespace tilewise::cuda {
namespace {

using detail::Layout;

constexpr int kVectorBytes = 16;

// With 2048 threads, that keeps 64 KiB of loads in flight on each multiprocessor.
constexpr int kLoadBytesPerThread = 32;
constexpr int kMaxStridedAccesses = 8;  // Each needs a register for each operand's offset.

// In a block of kMaxThreadCount a thread has 128 registers, and the formula needs the rest.
constexpr int kMaxElementRegisters = 80;
constexpr int kMaxUnrolledNodes = 8192;

/// The elements in a vector of the widest operand that varies along a row, if every such row is
/// whole aligned vectors. Or else 1.
int count_row_lanes(const Layout& layout, detail::Tensors tensors) {
  std::int64_t lane_count = kMaxLaneCount;
  for (int i = 0; i < layout.operands; ++i) {
    if (layout.dims[0].strides[i] == 0) continue;
    lane_count = std::min(lane_count, kVectorBytes / layout.sizes[i]);
  }
  if (layout.dims[0].extent % lane_count != 0) return 1;
  for (int i = 0; i < layout.operands; ++i) {
    if (layout.dims[0].strides[i] == 0) continue;
    auto address_bits = reinterpret_cast<std::int64_t>(layout.origins[i]);
    for (int dim = 1; dim < layout.rank; ++dim) address_bits |= layout.dims[dim].strides[i];
    const bool is_aligned = tensors[i]->dtype() == ir::kRandomDType ||
                            address_bits % (lane_count * layout.sizes[i]) == 0;
    if (!layout.is_packed(i) || !is_aligned) return 1;
  }
  return static_cast<int>(lane_count);
}

/// The operands that have one value for a whole row.
UInt64 find_row_constants(const Layout& layout) {
  UInt64 mask = 0;
  for (int i = 0; i < layout.operands; ++i) {
    if (layout.dims[0].strides[i] == 0) mask |= UInt64{1} << i;
  }
  return mask;
}

/// Sets the lane and element counts, for a skeleton in which a thread's elements are independent.
void choose_element_counts(const ir::Program& program, const Variant& variant, Geometry& geometry) {
  std::int64_t lane_count = kMaxLaneCount;
  std::int64_t read_size = 0;
  int read_count = 0;
  for (std::size_t i = 0; i < program.operands.size(); ++i) {
    const std::int64_t size = size_of(program.operands[i].dtype);
    read_count += program.operands[i].is_read;
    if (variant.input_mask >> i & 1 || program.operands[i].dtype == ir::kRandomDType) continue;
    lane_count = std::min(lane_count, kVectorBytes / size);
    if (program.operands[i].is_read) read_size += size;
  }
  const int vector_count = 2 * lane_count * read_size <= kLoadBytesPerThread ? 2 : 1;
  geometry.element_count =
      std::min(static_cast<int>(lane_count) * vector_count,
               compute_max_element_count(program, read_count * count_registers_per_value(program)));
  geometry.lane_count =
      std::min({static_cast<int>(lane_count), variant.max_lane_count, geometry.element_count});
  geometry.element_count =
      std::min(geometry.element_count, geometry.lane_count * kMaxStridedAccesses);
}

}  // namespace

const char* get_name(Skeleton skeleton) {
  constexpr const char* kNames[] = {"elementwise", "multi_tensor", "strided",    "sparse",
                                    "reduction",   "row_copy",     "sum_squares"};
  return kNames[static_cast<int>(skeleton)];
}

Variant choose_row_variant(Skeleton skeleton, const Layout& layout, detail::Tensors tensors) {
  // A reduction's grid may be nearly twice as long as the tensor.
  std::int64_t index_count = skeleton == Skeleton::reduction ? 2 : 1;
  for (int dim = 0; dim < layout.rank; ++dim) index_count *= layout.dims[dim].extent;
  Variant variant{.skeleton = skeleton,
                  .max_lane_count = count_row_lanes(layout, tensors),
                  .has_many_dims = layout.rank > 2,
                  .has_wide_index = index_count > kMaxNarrowCount || has_wide_offsets(layout)};
  if (skeleton == Skeleton::strided && variant.max_lane_count == 1) return variant;
  variant.input_mask = find_row_constants(layout);
  return variant;
}

Variant choose_dense_variant(const Layout& layout, detail::Tensors tensors) {
  bool is_consecutive = layout.rank == 1;
  for (int i = 0; i < layout.operands; ++i) {
    is_consecutive = is_consecutive && (layout.is_packed(i) || layout.dims[0].strides[i] == 0);
  }
  if (!is_consecutive) return choose_row_variant(Skeleton::strided, layout, tensors);
  return {.input_mask = find_row_constants(layout)};
}

Variant choose_indexed_variant(Skeleton skeleton, detail::Tensors tensors,
                               std::size_t masked_operand, std::int64_t max_index) {
  Variant variant{.skeleton = skeleton,
                  .max_lane_count = 1,
                  .has_wide_index = max_index > kMaxNarrowCount,
                  .input_mask = UInt64{1} << masked_operand};
  if (tensors.back()->size() > 0) {
    const Layout row(tensors, 1);
    variant.has_many_dims = row.rank > 2;
    variant.has_wide_index = variant.has_wide_index || has_wide_offsets(row);
  }
  return variant;
}

Geometry choose_geometry(const ir::Program& program, const Variant& variant) {
  Geometry geometry{.lane_count = std::min(variant.max_lane_count, variant.element_count),
                    .element_count = variant.element_count,
                    .capacity = variant.has_many_dims ? kMaxRank : 2,
                    .has_indirect_arguments = false};
  if (variant.skeleton != Skeleton::reduction) choose_element_counts(program, variant, geometry);

  const int scalar_bytes = program.count_scalar_words() * int{sizeof(ir::Word)};
  const int pointer_bytes = static_cast<int>(program.operands.size() * sizeof(void*));
  constexpr int kHeaderBytes = 16;  // A count and padding, a Divisor, or the start of an entry.
  if (variant.skeleton == Skeleton::multi_tensor) {
    const int table_bytes = kMaxParameterBytes - kHeaderBytes - scalar_bytes;
    geometry.capacity = std::max(1, table_bytes / (kHeaderBytes + pointer_bytes));
  } else if (variant.skeleton != Skeleton::sparse) {
    const int indexer_bytes = (1 + geometry.capacity) * (kHeaderBytes + pointer_bytes);
    geometry.has_indirect_arguments =
        scalar_bytes + indexer_bytes + sizeof(ReductionArguments) > kMaxParameterBytes;
  }
  return geometry;
}

int compute_max_element_count(const ir::Program& program, int registers_per_element) {
  const int limit = std::min(kMaxElementRegisters / std::max(registers_per_element, 1),
                             kMaxUnrolledNodes / static_cast<int>(program.nodes.size()));
  return static_cast<int>(std::bit_floor<unsigned>(std::max(limit, 1)));
}

UInt64 find_outputs(const ir::Program& program, ir::Opcode opcode) {
  UInt64 mask = 0;
  for (const ir::Node& node : program.nodes) {
    if (node.opcode == ir::Opcode::store && program.nodes[node.fields[0]].opcode == opcode) {
      mask |= UInt64{1} << get_operand(node);
    }
  }
  return mask;
}

}  // namespace tilewise::cuda
