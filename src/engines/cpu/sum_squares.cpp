// The sum of the squares of many tensors. Tasks depend only on the tensors, and their sums are
// added in order, so the result does not depend on the thread count.
#include "engines/cpu/sum_squares.h"

#include <cmath>

#include "engines/cpu/conversion.h"
#include "engines/cpu/engine.h"
#include "engines/cpu/scratch.h"
#include "engines/cpu/tile_cursor.h"
#include "engines/cpu/tile_functions.h"
#include "kernels/cpu/kernel.h"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t kSquaresPerTile = 1 << 15;
constexpr std::int64_t kMinSquaresPerTask = 1 << 16;
constexpr std::int64_t kTargetSumCount = 1024;

// Beside a larger sum, the squares that underflow in float32 are negligible.
constexpr double kMinFloat32Sum = 0x1p-100;

/// One of `partition_count` equal ranges of a tensor's tiles.
struct SumTask {
  const TensorView* tensor;
  std::int64_t partition;
  std::int64_t partition_count;
  double sum = 0;
};

double sum_tile_in_float64(TileView tile, DType dtype, TileShape shape, Isa isa) {
  constexpr std::int64_t kSize = sizeof(double);
  std::byte* const memory = get_scratch<SumTask>(kSquaresPerTile * kSize);
  const TileView buffer{memory, kSize, shape.columns * kSize};
  gather_tile(buffer, DType::float64, tile, dtype, shape);
  double sum = 0;
  get_tile_functions<double>(isa).sum_of_squares.reduce_rows(
      buffer, {shape.columns * shape.rows, 1}, &sum, 0);
  return sum;
}

double sum_tile(TileView tile, DType dtype, TileShape shape, Isa isa) {
  const bool is_vectorized = dtype != DType::float64 && tile.column_stride == size_of(dtype);
  const std::int64_t body = is_vectorized ? shape.columns & -get_lane_count(isa) : 0;
  double sum = 0;
  for (std::int64_t row = 0; row < shape.rows && body > 0; ++row) {
    sum += get_sum_pack_squares(isa)(dtype, tile.get_address({0, row}), body);
  }
  if (sum < kMinFloat32Sum || std::isinf(sum)) return sum_tile_in_float64(tile, dtype, shape, isa);
  if (body == shape.columns) return sum;
  tile.origin = tile.get_address({body, 0});
  return sum + sum_tile_in_float64(tile, dtype, {shape.columns - body, shape.rows}, isa);
}

void run_sum_task(SumTask& task, Isa isa) {
  detail::Layout layout({&task.tensor, 1});
  select_row_dimension(layout);
  const std::int64_t columns = std::min(layout.dims[0].extent, kSquaresPerTile);
  const TileGrid grid{layout, {columns, kSquaresPerTile / columns}};
  const std::int64_t begin = grid.count_tiles() * task.partition / task.partition_count;
  const std::int64_t end = grid.count_tiles() * (task.partition + 1) / task.partition_count;
  TileCursor cursor(grid, begin);
  double sum = 0;
  for (std::int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
    sum += sum_tile(cursor.get_view(0), task.tensor->dtype(), cursor.get_shape(), isa);
  }
  task.sum = sum;
}

}  // namespace

void sum_squares(detail::Tensors tensors, const TensorView& result) {
  std::int64_t element_count = 0;
  for (const TensorView* tensor : tensors) element_count += tensor->size();
  const std::int64_t task_size = std::max(kMinSquaresPerTask, element_count / kTargetSumCount);
  std::vector<SumTask> tasks;
  for (const TensorView* tensor : tensors) {
    const std::int64_t partition_count = ceil_div(tensor->size(), task_size);
    for (std::int64_t i = 0; i < partition_count; ++i)
      tasks.push_back({tensor, i, partition_count});
  }
  const Isa isa = instruction_set();
  run_task_queue(choose_thread_count(element_count), tasks.size(),
                 [&](std::size_t task) { run_sum_task(tasks[task], isa); });
  double total = 0;
  for (const SumTask& task : tasks) total += task.sum;
  std::memcpy(result.data(), &total, sizeof total);
}

}  // namespace tilewise::cpu
