// Any strides, in two-dimensional tiles. A tile runs in place if a kernel can reach its elements,
// and is otherwise copied through the staging buffer.
#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "engines/cpu/job.h"
#include "engines/cpu/random.h"
#include "engines/cpu/staging_buffer.h"
#include "engines/cpu/threads.h"
#include "engines/cpu/tile_cursor.h"

namespace tilewise::cpu {
namespace {

using detail::Layout;
using detail::PerOperand;

// In a tile this small, one tile's stores overlap the next one's loads.
constexpr std::int64_t kStagedTileElements = 256;
constexpr std::int64_t kInPlaceTileElements = 1 << 16;
constexpr std::int64_t kMaxInPlaceRows = 16;
constexpr std::int64_t kStridedKernelRows = 4;
constexpr std::int64_t kMinLongRow = StagingBuffer::kMinCapacity;
constexpr std::int64_t kTransposedSide = 64;

class TiledCall {
 public:
  TiledCall(const Job& job, Layout& layout) : job_(job), layout_(layout), grid_{layout} {
    for (int i = 0; i < layout.operands; ++i) {
      random_operands_[i] = job.dtypes[i] == ir::kRandomDType;
    }
    const bool is_transposed = select_row_dimension(layout, random_operands_);
    const auto& dims = layout.dims;
    if (!is_transposed && suits_strided_kernel()) select_strided_kernel();
    if (strided_kernel_ != nullptr) {
      method_ = &TiledCall::run_strided_kernel;
      grid_.tile = choose_strided_tile();
    } else if (layout.all_packed() && dims[0].extent >= job.kernel.lane_count) {
      method_ = &TiledCall::run_rows;
      grid_.tile = choose_in_place_tile();
    } else {
      grid_.tile = is_transposed ? choose_transposed_tile() : choose_staged_tile();
    }
    grid_.tile.rows = std::min(grid_.tile.rows, dims[1].extent);
  }

  std::int64_t count_tiles() const { return grid_.count_tiles(); }

  void run(std::int64_t first_tile, std::int64_t end_tile) const {
    StagingBuffer staging(layout_.operands);
    TileCursor cursor(grid_, first_tile);
    for (std::int64_t tile = first_tile; tile < end_tile; ++tile, cursor.advance()) {
      (this->*method_)(cursor.get_origins(), cursor.get_shape(), staging);
    }
  }

 private:
  std::int64_t get_capacity() const { return StagingBuffer::get_capacity(layout_.operands); }

  int get_vector_lane_count() const { return job_.kernel.lane_count / kStridedKernelRows; }

  /// A random operand counts as packed, since staging it copies nothing.
  OperandSet find_packed_operands() const {
    OperandSet packed_operands = random_operands_;
    for (int i = 0; i < layout_.operands; ++i) {
      if (layout_.is_packed(i)) packed_operands.set(i);
    }
    return packed_operands;
  }

  bool suits_strided_kernel() const {
    const std::int64_t width = layout_.dims[0].extent;
    const bool are_all_packed = std::cmp_equal(find_packed_operands().count(), layout_.operands);
    if (width >= kMinLongRow) return !are_all_packed;
    if (are_all_packed && width % job_.kernel.lane_count == 0) return false;
    return width >= get_vector_lane_count() && layout_.dims[1].extent >= kStridedKernelRows;
  }

  void select_strided_kernel() {
    JitKernel* const kernel = find_strided_kernel(job_.kernel, find_packed_operands());
    if (kernel == nullptr) return;
    strided_kernel_ = kernel->get_function();
    if (strided_kernel_ == nullptr) fallback_timer_.emplace(*kernel);
  }

  /// Part of one long row, or a multiple of four short ones.
  TileShape choose_strided_tile() const {
    const std::int64_t width = layout_.dims[0].extent;
    if (width >= kMinLongRow) return {std::min(width, kInPlaceTileElements), 1};
    return {width, kInPlaceTileElements / width / kStridedKernelRows * kStridedKernelRows};
  }

  TileShape choose_in_place_tile() const {
    const std::int64_t columns = std::min(layout_.dims[0].extent, kInPlaceTileElements);
    const std::int64_t remainder = columns % job_.kernel.lane_count;
    const std::int64_t rows = kInPlaceTileElements / columns;
    if (remainder == 0 && columns == layout_.dims[0].extent) return {columns, rows};
    return {columns, std::min({rows, kMaxInPlaceRows, get_capacity() / kMaxLaneCount})};
  }

  TileShape choose_transposed_tile() const {
    const std::int64_t rows = std::min(layout_.dims[1].extent, kTransposedSide);
    const std::int64_t columns = std::min(layout_.dims[0].extent, get_capacity() / rows);
    return {columns, get_capacity() / columns};
  }

  /// Holds whole packs, if the staging buffer has room for that many rows.
  TileShape choose_staged_tile() const {
    const std::int64_t columns = std::min(layout_.dims[0].extent, kStagedTileElements);
    const std::int64_t multiple =
        job_.kernel.lane_count / std::gcd(columns, job_.kernel.lane_count);
    const std::int64_t rows = ceil_div(kStagedTileElements / columns, multiple) * multiple;
    return {columns, std::min(rows, get_capacity() / columns)};
  }

  void run_rows(const PerOperand<std::byte*>& origins, TileShape tile,
                StagingBuffer& staging) const {
    const std::int64_t remainder = tile.columns % job_.kernel.lane_count;
    const std::int64_t columns = tile.columns - remainder;
    job_.kernel.function({job_.kernel.bytecode, job_.scalars, origins.data(), columns,
                          CachePolicy::cached, tile.rows, layout_.dims[1].strides.data()});
    if (remainder == 0) return;
    run_staged(offset_origins(origins, {columns, 0}), {remainder, tile.rows}, staging);
  }

  void run_strided_kernel(const PerOperand<std::byte*>& origins, TileShape tile,
                          StagingBuffer& staging) const {
    const auto run_kernel = [&](TileShape shape, const PerOperand<std::int64_t>& row_strides) {
      strided_kernel_({nullptr, job_.scalars, origins.data(), shape.columns, CachePolicy::cached,
                       shape.rows, row_strides.data(), layout_.dims[0].strides.data()});
    };
    if (tile.columns < kMinLongRow) {
      const std::int64_t rows = tile.rows / kStridedKernelRows * kStridedKernelRows;
      run_kernel({tile.columns, rows}, layout_.dims[1].strides);
      for (std::int64_t row = rows; row < tile.rows; ++row) {
        run_staged(offset_origins(origins, {0, row}), {tile.columns, 1}, staging);
      }
      return;
    }
    // The quarters of a long row serve as four rows.
    const std::int64_t quarter = tile.columns / kStridedKernelRows;
    PerOperand<std::int64_t> strides;
    for (int i = 0; i < layout_.operands; ++i) strides[i] = quarter * layout_.dims[0].strides[i];
    run_kernel({quarter, kStridedKernelRows}, strides);
    const std::int64_t remainder = tile.columns % kStridedKernelRows;
    if (remainder == 0) return;
    run_staged(offset_origins(origins, {tile.columns - remainder, 0}), {remainder, 1}, staging);
  }

  PerOperand<std::byte*> offset_origins(const PerOperand<std::byte*>& origins,
                                        TileShape offset) const {
    PerOperand<std::byte*> result;
    for (int i = 0; i < layout_.operands; ++i) {
      result[i] = origins[i] + offset.columns * layout_.dims[0].strides[i] +
                  offset.rows * layout_.dims[1].strides[i];
    }
    return result;
  }

  void run_staged(const PerOperand<std::byte*>& origins, TileShape tile,
                  StagingBuffer& staging) const {
    PerOperand<std::byte*> data;
    auto* const counters = reinterpret_cast<std::uint32_t*>(staging.get_data(0));
    for (int i = 0; i < layout_.operands; ++i) {
      if (random_operands_[i]) {
        auto* const buffer = reinterpret_cast<std::uint32_t*>(staging.get_data(i));
        generate_counters(buffer, get_view(i, origins[i]), tile);
        data[i] = make_random_address(buffer - counters);
        continue;
      }
      const bool is_consecutive =
          layout_.is_packed(i) &&
          (tile.rows == 1 || layout_.dims[1].strides[i] == tile.columns * layout_.sizes[i]);
      data[i] = is_consecutive ? origins[i] : staging.get_data(i);
      if (!is_consecutive && is_read(job_.operands[i].role)) {
        copy_operand<true>(i, origins[i], data[i], tile);
      }
    }
    run_consecutive(job_, data.data(), tile.columns * tile.rows, CachePolicy::cached, counters);
    for (int i = 0; i < layout_.operands; ++i) {
      if (data[i] != origins[i] && is_written(job_.operands[i].role)) {
        copy_operand<false>(i, origins[i], data[i], tile);
      }
    }
  }

  TileView get_view(int operand, std::byte* origin) const {
    return {origin, layout_.dims[0].strides[operand], layout_.dims[1].strides[operand]};
  }

  template <bool kIsGather>
  void copy_operand(int operand, std::byte* origin, std::byte* buffer, TileShape tile) const {
    const std::int64_t size = layout_.sizes[operand];
    const TileView tensor = get_view(operand, origin);
    const TileView staged{buffer, size, size * tile.columns};
    copy_tile(kIsGather ? staged : tensor, kIsGather ? tensor : staged, tile, size);
  }

  const Job& job_;
  const Layout& layout_;
  OperandSet random_operands_;
  decltype(&TiledCall::run_staged) method_ = &TiledCall::run_staged;
  KernelFunction strided_kernel_ = nullptr;
  std::optional<JitKernel::FallbackTimer> fallback_timer_;
  TileGrid grid_;
};

}  // namespace

void run_strided(const Job& job, Layout& layout) {
  std::int64_t element_count = 1;
  for (int dim = 0; dim < layout.rank; ++dim) element_count *= layout.dims[dim].extent;
  const TiledCall call(job, layout);
  run_in_slices(choose_thread_count(element_count * layout.operands), call.count_tiles(),
                [&](std::int64_t begin, std::int64_t end) { call.run(begin, end); });
}

}  // namespace tilewise::cpu
