#include "engines/cuda/reduction_plan.h"

#include <algorithm>
#include <bit>

#include "engines/cuda/indexer.h"

namespace tilewise::cuda {
namespace {

using Dimension = detail::Layout::Dimension;

// About 1024 threads for each multiprocessor of an H100. More would only add partial results.
constexpr std::int64_t kTargetThreadCount = 1 << 17;
constexpr std::int64_t kMinChunksPerPartial = 4;
constexpr int kMinElementsPerThread = 4;
constexpr int kMaxElementsPerThread = 16;  // Or half as many in float64.

std::int64_t round_up_to_power_of_two(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(count));
}

std::int64_t round_up_to_team_size(std::int64_t thread_count) {
  if (thread_count <= kWarpSize) return round_up_to_power_of_two(thread_count);
  return count_blocks(thread_count, kWarpSize) * kWarpSize;
}

/// The tensor with the most bytes, whose accesses are the ones to coalesce.
const TensorView& find_largest_tensor(detail::Tensors tensors) {
  const auto count_bytes = [](const TensorView* tensor) {
    std::int64_t bytes = size_of(tensor->dtype());
    for (int dim = 0; dim < tensor->rank(); ++dim) {
      if (tensor->strides()[dim] != 0) bytes *= tensor->shape()[dim];
    }
    return bytes;
  };
  return **std::ranges::max_element(tensors, {}, count_bytes);
}

bool continues(const Dimension& inner, const Dimension& outer, int operand_count) {
  for (int i = 0; i < operand_count; ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.extent) return false;
  }
  return true;
}

}  // namespace

ReductionPlan::ReductionPlan(const ir::Pass& pass, detail::Tensors tensors)
    : layout(tensors),
      reduced_output_count(std::popcount(find_outputs(pass.program, ir::Opcode::reduce_sum) |
                                         find_outputs(pass.program, ir::Opcode::reduce_max))) {
  const bool is_row_reduced = arrange_dimensions(pass, tensors);
  variant = choose_row_variant(Skeleton::reduction, layout, tensors);
  variant.reduces_columns = is_row_reduced;
  variant.element_count = choose_element_count(pass.program);
  divide_columns(pass.has_row_reductions);
  divide_rows();
}

bool ReductionPlan::arrange_dimensions(const ir::Pass& pass, detail::Tensors tensors) {
  const TensorView& lead = find_largest_tensor(tensors);
  const int rank = lead.rank();
  const auto is_reduced = [&](int dim) {
    return reduced_output_count > 0 && (pass.reduced_axes >> (rank - 1 - dim) & 1) != 0;
  };
  const auto get_dimension = [&](int dim) {
    Dimension dimension{lead.shape()[dim], {}};
    for (int i = 0; i < layout.operands; ++i) {
      dimension.strides[i] = tensors[i]->strides()[dim] * layout.sizes[i];
    }
    return dimension;
  };
  for (int i = 0; i < layout.operands; ++i) layout.origins[i] = tensors[i]->data();
  layout.rank = 1;
  layout.dims[0] = {1, {}};
  arguments.group_size = 1;
  if (rank == 0) return false;

  const auto order = detail::sort_dimensions(lead);
  const std::span dims = std::span(order).first(rank);
  const auto innermost = std::ranges::find_if(dims, [&](int dim) { return lead.shape()[dim] > 1; });
  const int row_dim = pass.has_row_reductions || innermost == dims.end() ? rank - 1 : *innermost;
  layout.dims[0] = get_dimension(row_dim);

  for (const bool is_in_group : {true, false}) {
    Int64& row_count = is_in_group ? arguments.group_size : group_count_;
    const int first_index = layout.rank;
    const bool may_extend_row = !pass.has_row_reductions && is_reduced(row_dim) == is_in_group;
    for (const int dim : dims) {
      if (dim == row_dim || lead.shape()[dim] == 1 || is_reduced(dim) != is_in_group) continue;
      const Dimension dimension = get_dimension(dim);
      if (may_extend_row && continues(layout.dims[0], dimension, layout.operands)) {
        layout.dims[0].extent *= dimension.extent;
        continue;
      }
      row_count *= dimension.extent;
      Dimension& previous = layout.dims[layout.rank - 1];
      if (layout.rank > first_index && continues(previous, dimension, layout.operands)) {
        previous.extent *= dimension.extent;
      } else {
        layout.dims[layout.rank++] = dimension;
      }
    }
  }
  return is_reduced(row_dim);
}

int ReductionPlan::choose_element_count(const ir::Program& program) const {
  constexpr int kRegistersPerTotal = 2;
  int register_count = has_column_totals() ? reduced_output_count * kRegistersPerTotal : 0;
  for (int i = 0; i < layout.operands; ++i) {
    if (program.operands[i].is_read && layout.dims[0].strides[i] != 0) {
      register_count += count_registers_per_value(program);
    }
  }
  // Two threads share a short row, so that their vectors fill a 32-byte sector.
  const auto preferred_count =
      std::clamp<std::int64_t>(round_up_to_power_of_two(get_row_length()) / 2,
                               std::max(kMinElementsPerThread, variant.max_lane_count),
                               kMaxElementsPerThread / count_registers_per_value(program));
  return std::min(static_cast<int>(preferred_count),
                  compute_max_element_count(program, register_count));
}

void ReductionPlan::divide_columns(bool has_row_reductions) {
  const std::int64_t thread_count = count_blocks(get_row_length(), variant.element_count);
  const std::int64_t row_count = group_count_ * arguments.group_size;
  if (!has_row_reductions) {
    variant.row_mode = has_column_totals() ? RowMode::resident : RowMode::streamed;
  } else if (thread_count <= kMaxThreadCount) {
    variant.row_mode = RowMode::resident;
  } else if (has_column_totals() || 2 * row_count * kMaxThreadCount < kTargetThreadCount) {
    variant.row_mode = RowMode::split;
  } else {
    variant.row_mode = RowMode::streamed;
  }

  const bool has_whole_rows = has_row_reductions && variant.row_mode != RowMode::split;
  const std::int64_t chunk_count =
      count_blocks(thread_count, has_whole_rows ? kMaxThreadCount : kThreadCount);
  const std::int64_t team_size = round_up_to_team_size(count_blocks(thread_count, chunk_count));
  std::int64_t split_count = has_whole_rows ? 1 : chunk_count;
  if (!has_row_reductions && variant.row_mode == RowMode::streamed) {
    split_count = std::min(count_blocks(kTargetThreadCount, group_count_ * team_size),
                           count_blocks(chunk_count, kMinChunksPerPartial));
  }
  arguments.team_size = make_divisor(team_size);
  arguments.teams_per_block = static_cast<int>(std::max<std::int64_t>(kThreadCount / team_size, 1));
  arguments.column_split_count = make_divisor(split_count);
}

void ReductionPlan::divide_rows() {
  const std::int64_t team_size = arguments.team_size.value;
  const std::int64_t column_split_count = arguments.column_split_count.value;
  const std::int64_t chunks_per_row =
      count_blocks(get_row_length(), column_split_count * team_size * variant.element_count);
  std::int64_t split_count = std::min<std::int64_t>(
      {count_blocks(kTargetThreadCount, group_count_ * column_split_count * team_size),
       count_blocks(arguments.group_size * chunks_per_row, kMinChunksPerPartial),
       arguments.group_size});
  if (has_column_totals() && team_size < kWarpSize && split_count >= kWarpSize) {
    arguments.merge_shift = std::countr_zero<std::uint64_t>(kWarpSize / team_size);
    split_count = split_count >> arguments.merge_shift << arguments.merge_shift;
  }
  arguments.row_split_count = make_divisor(split_count);
  arguments.group_count = make_divisor(group_count_);
  arguments.step_count = count_blocks(arguments.group_size, split_count);
  arguments.team_count = group_count_ * split_count * column_split_count;
  arguments.output_size = group_count_ * (variant.reduces_columns ? 1 : get_row_length());
  arguments.partial_count = variant.reduces_columns ? split_count * column_split_count
                                                    : split_count >> arguments.merge_shift;
}

int ReductionPlan::count_block_threads() const {
  return arguments.teams_per_block * static_cast<int>(arguments.team_size.value);
}

int ReductionPlan::choose_combine_width() const {
  constexpr std::int64_t kPartialsPerThread = 8;
  constexpr std::int64_t kCoalescedWidth = 8;  // A 32-byte sector.
  const std::int64_t threads_per_element =
      round_up_to_power_of_two(count_blocks(arguments.partial_count, kPartialsPerThread));
  return static_cast<int>(
      std::max(kMaxThreadCount / threads_per_element,
               std::min(kCoalescedWidth, round_up_to_power_of_two(arguments.output_size))));
}

}  // namespace tilewise::cuda
