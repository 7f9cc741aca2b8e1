#include "engines/cpu/pass_call.h"

#include <numeric>

#include "engines/cpu/job.h"
#include "engines/cpu/random.h"

namespace tilewise::cpu {
namespace {

// A shorter row that is not whole packs loses more by its padded tail than by flattening.
constexpr std::int64_t kMinUnflattenedColumns = 256;

constexpr std::int64_t kBlockElements = 4096;
constexpr std::int64_t kMaxBufferElements = 8 * kBlockElements;  // In all of a block's buffers.
constexpr std::int64_t kTileElements = 16384;
constexpr std::int64_t kTransposedRows = 16;
constexpr std::int64_t kColumnSumRows = 4;  // They share one update of each accumulator.

std::int64_t count_distinct_elements(const TensorView& view) {
  std::int64_t count = 1;
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (view.strides()[dim] != 0) count *= view.shape()[dim];
  }
  return count;
}

/// The last of the largest tensors, whose memory order the tiles follow.
const TensorView& find_largest_tensor(detail::Tensors tensors) {
  const TensorView* largest = tensors.back();
  std::int64_t largest_count = 0;
  for (std::size_t i = tensors.size(); i-- > 0 && largest_count < largest->size();) {
    const std::int64_t count = count_distinct_elements(*tensors[i]);
    if (count <= largest_count) continue;
    largest = tensors[i];
    largest_count = count;
  }
  return *largest;
}

}  // namespace

PassCall::PassCall(const ir::Pass& called_pass, const detail::Call& call)
    : pass(called_pass),
      tensors(call.tensors),
      scalars(static_cast<const ir::Word*>(call.params)),
      isa(instruction_set()),
      lane_count(pass.program.get_precision() == ir::Precision::float64 ? kFloat64LaneCount
                                                                        : get_lane_count(isa)),
      value_dtype(get_value_dtype(pass.program.get_precision())),
      layout(tensors, find_largest_tensor(tensors), pass.has_row_reductions),
      is_transposed(select_row_dimension(layout)),
      is_flattened(layout.dims[1].extent > 1 && layout.dims[0].extent < kMinUnflattenedColumns &&
                   (layout.dims[0].extent & (lane_count - 1)) != 0),
      compiled(find_compiled_pass(pass, classify_layout(), isa)) {
  if (compiled.jit_kernel != nullptr) compiled_kernels = compiled.jit_kernel->get_table();
  for (int dim = 0; dim < layout.rank; ++dim) element_count *= layout.dims[dim].extent;
  for (const int operand : compiled.element_operands) {
    staged_operands[operand] = needs_staging(operand);
  }
  choose_tile();
  if (!compiled.reduced_outputs.empty()) order_dimensions();
  if (element_count > kTileElements) select_cache_policy();
}

LayoutClass PassCall::classify_layout() const {
  LayoutClass layout_class{{}, is_flattened};
  for (int i = 0; i < layout.operands; ++i) {
    if (layout.dims[0].strides[i] != 0) continue;
    // One expanded number, such as the cotangent of a sum, is staged once for each thread. Its
    // pass then has the kernels of contiguous operands.
    const bool has_last_axis = (pass.operand_axes[i] & 1) != 0;
    layout_class.row_inputs[i] = !has_last_axis || count_distinct_elements(*tensors[i]) > 1;
  }
  return layout_class;
}

bool PassCall::needs_staging(int operand) const {
  const DType dtype = tensors[operand]->dtype();
  if (get_kernel_dtype(dtype, compiled.precision) != dtype) return true;
  const TileView view{nullptr, layout.dims[0].strides[operand], layout.dims[1].strides[operand]};
  const TileShape run{layout.dims[0].extent, is_flattened ? layout.dims[1].extent : 1};
  return !view.is_consecutive(run, size_of(dtype));
}

void PassCall::choose_tile() {
  const std::int64_t columns = layout.dims[0].extent;
  const std::int64_t buffer_count = compiled.block_variable_count + compiled.tile_variable_count +
                                    static_cast<std::int64_t>(staged_operands.count());
  std::int64_t capacity = kBlockElements;
  // If no element is read twice, a block need not fit the first-level cache.
  if (buffer_count == 0 && !pass.has_row_reductions) capacity = kTileElements;
  while (capacity * buffer_count > kMaxBufferElements && capacity > kMinUnflattenedColumns) {
    capacity /= 2;
  }
  if (columns * layout.dims[1].extent <= capacity) {
    grid.tile = {block_columns = columns, layout.dims[1].extent};
    return;
  }

  std::int64_t rows = capacity / columns;
  if (is_flattened) {
    const std::int64_t multiple = lane_count / std::gcd(columns, lane_count);  // For whole packs.
    if (rows > multiple) rows -= rows % multiple;
  } else {
    std::int64_t min_rows = is_reduced(1) && !is_reduced(0) ? kColumnSumRows : 1;
    if (is_transposed) min_rows = kTransposedRows;
    if (compiled.tile_variable_count > 0)
      min_rows = std::min(min_rows, ir::kMaxRowLength / columns);
    rows = std::clamp<std::int64_t>(std::max(rows, min_rows), 1, capacity / lane_count);
  }
  rows = std::min(rows, layout.dims[1].extent);
  block_columns = columns * rows <= capacity ? columns : (capacity / rows) & -lane_count;
  const std::int64_t tile_columns = block_columns * (kTileElements / capacity);
  grid.tile = {pass.has_row_reductions ? columns : std::min(columns, tile_columns), rows};
}

/// Reduced dimensions vary fastest, so that the tiles that share accumulators are consecutive.
void PassCall::order_dimensions() {
  int position = 0;
  for (const bool selects_reduced : {true, false}) {
    for (int dim = 0; dim < layout.rank; ++dim) {
      if (is_reduced(dim) == selects_reduced) grid.order[position++] = dim;
    }
  }
}

void PassCall::select_cache_policy() {
  bool is_output_cached = false;
  std::int64_t bytes = 0;
  for (int i = 0; i < layout.operands; ++i) {
    const auto origins = std::span(layout.origins).first(i);
    const bool is_alias = std::ranges::count(origins, layout.origins[i]) > 0;
    if (!is_alias)
      bytes += count_distinct_elements(*tensors[i]) * get_memory_size(tensors[i]->dtype());
    is_output_cached = is_output_cached || (is_alias && pass.operands[i].role == Role::output);
  }
  cache_policy = choose_cache_policy(bytes, is_output_cached);
}

}  // namespace tilewise::cpu
