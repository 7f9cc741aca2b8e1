#include "engines/cpu/stage_runner.h"

#include "engines/cpu/conversion.h"
#include "engines/cpu/scratch.h"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t kMaxPrefetchedTileBytes = 128 << 10;

/// `multiple` is a power of two.
constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) & -multiple;
}

}  // namespace

StageRunner::StageRunner(const PassCall& call)
    : call_(call), compiled_(call.compiled), value_size_(size_of(call.value_dtype)) {
  allocate_buffers();
  std::ranges::transform(compiled_.scalar_words, scalars_,
                         [&](int word) { return call.scalars[word]; });
  for (int i = 0; i < call.layout.operands; ++i) staged_regions_[i] = {nullptr, {}};
}

void StageRunner::allocate_buffers() {
  constexpr std::int64_t kLine = sizeof(CacheLine);
  const std::int64_t rows = call_.grid.tile.rows;
  // A kernel may access a whole pack at the end of a run, and expand_rows one more line.
  const auto describe_buffers = [&](std::int64_t columns, std::int64_t row_count) {
    const std::int64_t pitch = call_.is_flattened ? columns : round_up(columns, call_.lane_count);
    const std::int64_t capacity = round_up(pitch * row_count, call_.lane_count);
    return BufferArray{nullptr, pitch * value_size_, capacity * value_size_ + kLine};
  };
  rows_ = describe_buffers(rows, 1);
  tiles_ = describe_buffers(call_.grid.tile.columns, rows);
  blocks_ = describe_buffers(call_.block_columns, rows);
  row_accumulators_.size = round_up(rows * sizeof(double), kLine);
  const std::int64_t tail_bytes = (call_.is_flattened ? 1 : rows) * call_.lane_count * value_size_;

  std::int64_t total_bytes = 0;
  const auto reserve = [&](std::int64_t bytes) { return (total_bytes += bytes) - bytes; };
  const std::int64_t table_bytes = round_up(compiled_.max_kernel_operand_count * 8, kLine);
  const std::int64_t tables = reserve(3 * table_bytes);
  const std::int64_t scalar_offset =
      reserve(round_up(std::ssize(compiled_.scalar_words) * sizeof(ir::Word), kLine));
  const std::int64_t row_offset = reserve(compiled_.row_variable_count * rows_.size);
  const std::int64_t accumulator_offset =
      reserve(compiled_.max_row_reduction_count * row_accumulators_.size);
  const std::int64_t block_offset = reserve(compiled_.block_variable_count * blocks_.size);
  const std::int64_t tile_offset = reserve(compiled_.tile_variable_count * tiles_.size);
  detail::PerOperand<std::int64_t> staging_offsets;
  for (const int i : compiled_.element_operands) {
    staging_offsets[i] = reserve(call_.staged_operands[i] ? blocks_.size : tail_bytes);
  }

  std::byte* const memory = get_scratch<StageRunner>(total_bytes);
  kernel_data_ = reinterpret_cast<std::byte**>(memory + tables);
  kernel_row_strides_ = reinterpret_cast<std::int64_t*>(memory + tables + table_bytes);
  prefetch_distances_ = reinterpret_cast<std::int64_t*>(memory + tables + 2 * table_bytes);
  scalars_ = reinterpret_cast<ir::Word*>(memory + scalar_offset);
  rows_.origin = memory + row_offset;
  row_accumulators_.origin = memory + accumulator_offset;
  blocks_.origin = memory + block_offset;
  tiles_.origin = memory + tile_offset;
  for (const int i : compiled_.element_operands) staging_buffers_[i] = memory + staging_offsets[i];
}

void StageRunner::run_tile(const TileCursor& cursor, double* accumulators,
                           std::int64_t accumulator_count) {
  cursor_ = &cursor;
  accumulators_ = accumulators;
  accumulator_count_ = accumulator_count;
  tile_ = cursor.get_shape();
  // A tile's first column is one row of per-row values.
  const auto get_first_column = [&](int operand) {
    const TileView view = cursor.get_view(operand);
    return TileView{view.origin, view.row_stride, 0};
  };
  for (const auto [variable, operand] : compiled_.row_loads) {
    gather_tile({rows_.get_buffer(variable), value_size_, 0}, call_.value_dtype,
                get_first_column(operand), call_.tensors[operand]->dtype(), {tile_.rows, 1});
  }
  for (const Stage& stage : compiled_.stages) {
    stage.is_per_row ? run_row_stage(stage) : run_element_stage(stage);
  }
  for (const auto [variable, operand] : compiled_.row_stores) {
    scatter_tile(get_first_column(operand), call_.tensors[operand]->dtype(),
                 {rows_.get_buffer(variable), value_size_, 0}, call_.value_dtype, {tile_.rows, 1});
  }
}

void StageRunner::run_row_stage(const Stage& stage) {
  for (std::size_t i = 0; i < stage.operands.size(); ++i) {
    kernel_data_[i] = rows_.get_buffer(stage.operands[i].index);
  }
  call_kernel(stage, {round_up(tile_.rows, call_.lane_count), 1}, CachePolicy::cached);
}

void StageRunner::run_element_stage(const Stage& stage) {
  const auto get_accumulators = [&](std::size_t i) {
    return reinterpret_cast<double*>(row_accumulators_.get_buffer(i));
  };
  const auto& reductions = stage.row_reductions;
  for (std::size_t i = 0; i < reductions.size(); ++i) {
    std::fill_n(get_accumulators(i), tile_.rows, get_reducer(reductions[i]).identity);
  }
  for (block_column_ = 0; block_column_ < tile_.columns; block_column_ += call_.block_columns) {
    block_ = {std::min(call_.block_columns, tile_.columns - block_column_), tile_.rows};
    run_block(stage);
  }
  for (std::size_t i = 0; i < reductions.size(); ++i) {
    std::byte* const results = rows_.get_buffer(reductions[i].result);
    if (call_.value_dtype == DType::float64) {
      std::copy_n(get_accumulators(i), tile_.rows, reinterpret_cast<double*>(results));
    } else {
      std::copy_n(get_accumulators(i), tile_.rows, reinterpret_cast<float*>(results));
    }
  }
}

void StageRunner::run_block(const Stage& stage) {
  reduce_block(stage, true);  // Before the kernel, whose outputs may alias those tensors.
  if (stage.kernel >= 0) run_block_kernel(stage);
  reduce_block(stage, false);
}

void StageRunner::run_block_kernel(const Stage& stage) {
  for (const auto [row_variable, block] : stage.expansions) {
    compiled_.functions.expand_rows(blocks_.get_buffer(block), rows_.get_buffer(row_variable),
                                    block_);
  }
  for (std::size_t i = 0; i < stage.operands.size(); ++i) {
    const TileView view = access_variable(stage.operands[i]);
    kernel_data_[i] = view.origin;
    kernel_row_strides_[i] = view.row_stride;
    prefetch_distances_[i] = choose_prefetch_distance(stage, stage.operands[i]);
  }
  const TileShape shape = call_.is_flattened ? TileShape{block_.columns * block_.rows, 1} : block_;
  const std::int64_t body_columns = shape.columns & -call_.lane_count;
  if (body_columns > 0) call_kernel(stage, {body_columns, shape.rows}, choose_stage_policy(stage));
  if (body_columns < shape.columns) {
    run_tail(stage, {shape.columns - body_columns, shape.rows}, body_columns);
  }
  for (const auto [storage, operand] : std::span(stage.operands).subspan(stage.input_count)) {
    if (storage != Storage::tensor || !call_.staged_operands[operand]) continue;
    scatter_tile(get_tensor_view(operand), call_.tensors[operand]->dtype(),
                 get_staging_view(operand), get_staging_dtype(operand), block_);
  }
}

/// Runs the last, partial pack of each row. Scratch buffers are padded, and tensors are copied.
void StageRunner::run_tail(const Stage& stage, TileShape shape, std::int64_t first_column) {
  struct TailCopy {
    TileView tensor;
    TileView buffer;
  };
  detail::PerOperand<TailCopy> outputs;
  int output_count = 0;
  for (int i = 0; i < std::ssize(stage.operands); ++i) {
    const auto [storage, index] = stage.operands[i];
    if (storage == Storage::row) continue;
    const bool is_tensor = storage == Storage::tensor;
    const std::int64_t size = is_tensor ? size_of(get_staging_dtype(index)) : value_size_;
    kernel_data_[i] += first_column * size;
    if (!is_tensor || call_.staged_operands[index]) continue;
    const TileView tensor{kernel_data_[i], size, kernel_row_strides_[i]};
    const TileView buffer{staging_buffers_[index], size, call_.lane_count * size};
    if (i < stage.input_count) {
      copy_packed_rows(buffer, tensor, shape);
    } else {
      outputs[output_count++] = {tensor, buffer};
    }
    kernel_data_[i] = buffer.origin;
    kernel_row_strides_[i] = buffer.row_stride;
  }
  call_kernel(stage, {call_.lane_count, shape.rows}, CachePolicy::cached);
  for (const auto& [tensor, buffer] : std::span(outputs).first(output_count)) {
    copy_packed_rows(tensor, buffer, shape);
  }
}

void StageRunner::call_kernel(const Stage& stage, TileShape shape, CachePolicy policy) const {
  const StageKernel& kernel = compiled_.kernels[stage.kernel];
  const KernelFunction function = kernel.get_function(call_.compiled_kernels);
  function({&kernel.bytecode, scalars_ + stage.first_scalar_word, kernel_data_, shape.columns,
            policy, shape.rows, kernel_row_strides_, nullptr, prefetch_distances_});
}

/// After the first stage a tile is in the cache, so later stages prefetch the next tile.
std::int64_t StageRunner::choose_prefetch_distance(const Stage& stage, Variable variable) const {
  if (variable.storage != Storage::tensor || call_.staged_operands[variable.index]) return 0;
  const std::int64_t tile_bytes = tile_.rows * call_.layout.dims[1].strides[variable.index];
  if (stage.depth > 0 && std::abs(tile_bytes) <= kMaxPrefetchedTileBytes) return tile_bytes;
  return kPrefetchDistance;
}

/// A kernel streams all of its outputs or none, so each must be an aligned tensor.
CachePolicy StageRunner::choose_stage_policy(const Stage& stage) const {
  if (call_.cache_policy != CachePolicy::streamed) return call_.cache_policy;
  for (std::size_t i = stage.input_count; i < stage.operands.size(); ++i) {
    const auto [storage, index] = stage.operands[i];
    std::uintptr_t address_bits = reinterpret_cast<std::uintptr_t>(kernel_data_[i]);
    if (!call_.is_flattened) address_bits |= kernel_row_strides_[i];
    if (storage != Storage::tensor || call_.staged_operands[index] ||
        address_bits % sizeof(CacheLine) != 0) {
      return CachePolicy::prefetched;
    }
  }
  return CachePolicy::streamed;
}

/// Runs the reductions whose source is a tensor, or else the others.
void StageRunner::reduce_block(const Stage& stage, bool reads_tensors) {
  for (std::size_t i = 0; i < stage.row_reductions.size(); ++i) {
    const StageReduction& reduction = stage.row_reductions[i];
    if ((reduction.source.storage == Storage::tensor) != reads_tensors) continue;
    auto* const accumulators = reinterpret_cast<double*>(row_accumulators_.get_buffer(i));
    get_reducer(reduction).reduce_rows(access_variable(reduction.source), block_, accumulators, 1);
  }
  for (const StageReduction& reduction : stage.axis_reductions) {
    if ((reduction.source.storage == Storage::tensor) != reads_tensors) continue;
    const Reducer& reducer = get_reducer(reduction);
    const TileView values = access_variable(reduction.source);
    double* const accumulators = accumulators_ + reduction.result * accumulator_count_;
    const std::int64_t stride =
        call_.is_reduced(1) ? 0 : call_.get_reduced_shape(call_.grid.tile).columns;
    if (!call_.is_reduced(0)) {
      reducer.reduce_columns(values, block_, accumulators + block_column_, stride);
    } else if (stride == 0 && values.is_consecutive(block_, value_size_)) {
      reducer.reduce_rows(values, {block_.columns * block_.rows, 1}, accumulators, 0);
    } else {
      reducer.reduce_rows(values, block_, accumulators, stride);
    }
  }
}

TileView StageRunner::access_variable(Variable variable) {
  const int index = variable.index;
  switch (variable.storage) {
    case Storage::row:
      return {rows_.get_buffer(index), 0, value_size_};
    case Storage::tile:
      return {tiles_.get_buffer(index) + block_column_ * value_size_, value_size_,
              tiles_.row_stride};
    case Storage::block:
      return {blocks_.get_buffer(index), value_size_, blocks_.row_stride};
    case Storage::tensor:
      break;
  }
  const TileView tensor = get_tensor_view(index);
  if (!call_.staged_operands[index]) return tensor;
  const TileView buffer = get_staging_view(index);
  // An earlier stage may have staged it. So may an earlier tile, if the input is broadcast.
  const StagedRegion region{tensor.origin, {block_.columns, buffer.row_stride ? block_.rows : 1}};
  if (call_.pass.operands[index].role == Role::input && region != staged_regions_[index]) {
    gather_tile(buffer, get_staging_dtype(index), tensor, call_.tensors[index]->dtype(),
                region.shape);
    staged_regions_[index] = region;
  }
  return buffer;
}

TileView StageRunner::get_tensor_view(int operand) const {
  TileView view = cursor_->get_view(operand);
  view.origin += block_column_ * view.column_stride;
  return view;
}

TileView StageRunner::get_staging_view(int operand) const {
  const std::int64_t size = size_of(get_staging_dtype(operand));
  const bool is_one_row = !call_.is_flattened && call_.layout.dims[1].strides[operand] == 0;
  const std::int64_t row_stride = size == value_size_ ? blocks_.row_stride : blocks_.row_stride / 2;
  return {staging_buffers_[operand], size, is_one_row ? 0 : row_stride};
}

DType StageRunner::get_staging_dtype(int operand) const {
  return get_kernel_dtype(call_.tensors[operand]->dtype(), compiled_.precision);
}

}  // namespace tilewise::cpu
