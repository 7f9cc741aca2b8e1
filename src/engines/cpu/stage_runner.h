// Runs the stages of a pass on one tile at a time.
#pragma once

#include "engines/cpu/pass_call.h"

namespace tilewise::cpu {

/// Each thread has its own, in that thread's scratch memory.
class StageRunner {
 public:
  explicit StageRunner(const PassCall& call);

  /// Combines the tile's reduce_sum and reduce_max into `accumulators`. Those of consecutive
  /// reduced outputs are `accumulator_count` apart, and are row-major in the reduced full tile.
  void run_tile(const TileCursor& cursor, double* accumulators, std::int64_t accumulator_count);

 private:
  /// The elements of an input that its staging buffer holds.
  struct StagedRegion {
    const std::byte* origin;
    TileShape shape;

    bool operator==(const StagedRegion&) const = default;
  };

  /// Equal buffers in scratch memory. Sizes are in bytes.
  struct BufferArray {
    std::byte* origin = nullptr;
    std::int64_t row_stride = 0;
    std::int64_t size = 0;

    std::byte* get_buffer(std::int64_t index) const { return origin + index * size; }
  };

  void allocate_buffers();
  void run_row_stage(const Stage& stage);
  void run_element_stage(const Stage& stage);
  void run_block(const Stage& stage);
  void run_block_kernel(const Stage& stage);
  void run_tail(const Stage& stage, TileShape shape, std::int64_t first_column);
  void call_kernel(const Stage& stage, TileShape shape, CachePolicy policy) const;
  CachePolicy choose_stage_policy(const Stage& stage) const;
  std::int64_t choose_prefetch_distance(const Stage& stage, Variable variable) const;
  void reduce_block(const Stage& stage, bool reads_tensors);

  /// The variable's part of the current block. It stages an input if that is necessary.
  TileView access_variable(Variable variable);
  TileView get_tensor_view(int operand) const;
  TileView get_staging_view(int operand) const;
  DType get_staging_dtype(int operand) const;

  const Reducer& get_reducer(const StageReduction& reduction) const {
    const TileFunctions& functions = compiled_.functions;
    if (reduction.kind == ReductionKind::max) return functions.max;
    return reduction.kind == ReductionKind::sum ? functions.sum : functions.sum_of_squares;
  }

  const PassCall& call_;
  const CompiledPass& compiled_;
  std::int64_t value_size_;

  BufferArray rows_;
  BufferArray tiles_;
  BufferArray blocks_;
  BufferArray row_accumulators_;
  ir::Word* scalars_ = nullptr;  // In the order of StagedPass::scalar_words.
  std::byte** kernel_data_ = nullptr;
  std::int64_t* kernel_row_strides_ = nullptr;
  std::int64_t* prefetch_distances_ = nullptr;
  detail::PerOperand<std::byte*> staging_buffers_;  // They hold an in-place operand's tail.
  detail::PerOperand<StagedRegion> staged_regions_;

  const TileCursor* cursor_ = nullptr;
  double* accumulators_ = nullptr;
  std::int64_t accumulator_count_ = 0;
  TileShape tile_{};
  TileShape block_{};
  std::int64_t block_column_ = 0;  // The block's first column in the tile.
};

}  // namespace tilewise::cpu
