// Passes: the division of tiles among threads, and the results of reduce_sum and reduce_max.
#include <bit>
#include <cmath>
#include <optional>

#include "engines/cpu/conversion.h"
#include "engines/cpu/engine.h"
#include "engines/cpu/scratch.h"
#include "engines/cpu/stage_runner.h"

namespace tilewise::cpu {
namespace {

// Groups are divided until there are this many tasks, unless partitions would become too small.
constexpr std::int64_t kTargetTaskCount = 128;
constexpr std::int64_t kMinPartitionElements = 1 << 14;

/// Whether it is one kernel with nothing to convert or to broadcast.
bool is_dense(const ir::Pass& pass, detail::Tensors tensors) {
  const ir::Precision precision = pass.program.get_precision();
  if (!pass.is_elementwise() || precision == ir::Precision::float64) return false;
  return std::ranges::all_of(tensors, [&](const TensorView* tensor) {
    return is_dense_dtype(tensor->dtype(), precision) &&
           (tensor->is_contiguous() || !detail::is_broadcast(*tensor));
  });
}

int choose_pass_thread_count(const PassCall& call, std::int64_t task_count) {
  const std::int64_t accesses_per_element = std::ssize(call.compiled.element_operands) +
                                            call.compiled.block_variable_count +
                                            2 * call.compiled.tile_variable_count;
  return std::min<std::int64_t>(choose_thread_count(call.element_count * accesses_per_element),
                                task_count);
}

void run_tiles(const PassCall& call) {
  const std::int64_t tile_count = call.grid.count_tiles();
  const auto run_slice = [&](std::int64_t begin, std::int64_t end) {
    StageRunner runner(call);
    TileCursor cursor(call.grid, begin);
    for (std::int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
      runner.run_tile(cursor, nullptr, 0);
    }
  };
  run_in_slices(choose_pass_thread_count(call, tile_count), tile_count, run_slice);
}

/// A group is the consecutive tiles that contribute to the same results. A task is one partition of
/// a group. Partitions do not depend on the thread count, and are combined in order.
class AxisReduction {
 public:
  explicit AxisReduction(const PassCall& call)
      : call_(call),
        outputs_(call.compiled.reduced_outputs),
        shape_(call.get_reduced_shape(call.grid.tile)),
        accumulator_count_(ceil_div(shape_.columns * shape_.rows, kDoublesPerLine) *
                           kDoublesPerLine),
        task_accumulator_count_(accumulator_count_ * std::ssize(outputs_)) {
    std::int64_t summand_count = 1;
    for (int dim = 0; dim < call.layout.rank; ++dim) {
      (call.is_reduced(dim) ? group_size_ : group_count_) *= call.grid.count_steps(dim);
      if (call.is_reduced(dim)) summand_count *= call.layout.dims[dim].extent;
    }
    if (group_size_ == 1) return;
    // The square root keeps the partial results small beside the summands.
    const std::int64_t max_count =
        std::min({group_size_, ceil_div(kTargetTaskCount, group_count_),
                  static_cast<std::int64_t>(std::sqrt(summand_count)) / 2,
                  summand_count * shape_.columns * shape_.rows / kMinPartitionElements});
    partition_count_ = std::bit_floor<std::uint64_t>(std::max<std::int64_t>(max_count, 1));
  }

  void run() {
    const std::int64_t task_count = group_count_ * partition_count_;
    if (partition_count_ > 1) partials_ = reserve_accumulators(task_count);
    run_in_slices(choose_pass_thread_count(call_, task_count), task_count,
                  [&](std::int64_t begin, std::int64_t end) { run_tasks(begin, end); });
    if (partition_count_ == 1) return;
    for (std::int64_t group = 0; group < group_count_; ++group) combine_partitions(group);
  }

 private:
  static constexpr std::int64_t kDoublesPerLine = sizeof(CacheLine) / sizeof(double);

  std::int64_t get_first_tile(std::int64_t task) const {
    if (partition_count_ == 1) return task * group_size_;
    return task * group_size_ / partition_count_;
  }

  /// In the calling thread's scratch memory.
  double* reserve_accumulators(std::int64_t task_count) const {
    const std::size_t bytes = task_count * task_accumulator_count_ * sizeof(double);
    return reinterpret_cast<double*>(get_scratch<AxisReduction>(bytes));
  }

  double* get_accumulators(std::int64_t task) const {
    if (partition_count_ == 1) return reserve_accumulators(1);
    return partials_ + task * task_accumulator_count_;
  }

  const Reducer& get_reducer(std::size_t output) const {
    const TileFunctions& functions = get_tile_functions<double>(call_.isa);
    return outputs_[output].is_max ? functions.max : functions.sum;
  }

  void run_tasks(std::int64_t begin, std::int64_t end) const {
    StageRunner runner(call_);
    TileCursor cursor(call_.grid, get_first_tile(begin));
    for (std::int64_t task = begin; task < end; ++task, cursor.advance()) {
      double* const accumulators = get_accumulators(task);
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        std::fill_n(accumulators + i * accumulator_count_, accumulator_count_,
                    get_reducer(i).identity);
      }
      const std::int64_t tile_count = get_first_tile(task + 1) - get_first_tile(task);
      for (std::int64_t tile = 0; tile < tile_count; ++tile) {
        if (tile > 0) cursor.advance();
        runner.run_tile(cursor, accumulators, accumulator_count_);
      }
      if (partition_count_ == 1) store_results(cursor, accumulators);
    }
  }

  void combine_partitions(std::int64_t group) const {
    double* const totals = get_accumulators(group * partition_count_);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      double* const first = totals + i * accumulator_count_;
      const TileView others{reinterpret_cast<std::byte*>(first + task_accumulator_count_),
                            sizeof(double), task_accumulator_count_ * std::int64_t{sizeof(double)}};
      get_reducer(i).reduce_columns(others, {accumulator_count_, partition_count_ - 1}, first, 0);
    }
    store_results(TileCursor(call_.grid, group * group_size_), totals);
  }

  /// `cursor` is at any tile of the group.
  void store_results(const TileCursor& cursor, double* accumulators) const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const int operand = outputs_[i].operand;
      TileShape shape = call_.get_reduced_shape(cursor.get_shape());
      TileView tensor = cursor.get_view(operand);
      TileView results{reinterpret_cast<std::byte*>(accumulators + i * accumulator_count_),
                       sizeof(double), shape_.columns * std::int64_t{sizeof(double)}};
      if (shape.columns == 1) {  // One row is quicker to convert than one column.
        std::swap(shape.columns, shape.rows);
        std::swap(tensor.column_stride, tensor.row_stride);
        std::swap(results.column_stride, results.row_stride);
      }
      scatter_tile(tensor, call_.tensors[operand]->dtype(), results, DType::float64, shape);
    }
  }

  const PassCall& call_;
  std::span<const ReducedOutput> outputs_;
  TileShape shape_;                      // Of a full tile's results.
  std::int64_t accumulator_count_;       // For one output.
  std::int64_t task_accumulator_count_;  // For all outputs.
  std::int64_t group_count_ = 1;
  std::int64_t group_size_ = 1;
  std::int64_t partition_count_ = 1;  // In each group.
  double* partials_ = nullptr;        // For all tasks, if groups are partitioned.
};

}  // namespace

void run_pass(const ir::Pass& pass, const detail::Call& call) {
  if (is_dense(pass, call.tensors)) return run_dense(pass, call);
  const PassCall pass_call(pass, call);
  JitKernel* const jit_kernel = pass_call.compiled.jit_kernel.get();
  std::optional<JitKernel::FallbackTimer> timer;
  if (jit_kernel != nullptr && jit_kernel->is_pending()) timer.emplace(*jit_kernel);
  if (pass_call.compiled.reduced_outputs.empty()) return run_tiles(pass_call);
  AxisReduction(pass_call).run();
}

}  // namespace tilewise::cpu
