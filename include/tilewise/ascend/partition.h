// Partitioning elements over cores and tiles, on the host.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "tilewise/ascend/plan.h"
#include "tilewise/sim/chip.h"

namespace tilewise::ascend {

/// Leaves the plan's formats unset. Throws std::invalid_argument if even the smallest tile does not
/// fit in the chip's unified buffer.
inline Plan partition_elements(std::int64_t count, const BufferRequirements& requirements,
                               const sim::Chip& chip) {
  constexpr std::int64_t kMinPerCore = 1024;
  constexpr std::int64_t kMaxPerTile = 255 * kRepeatLanes;  // repeatTime is a byte.
  constexpr std::int64_t kFullSpeedCopyBytes = 16 << 10;
  constexpr std::int64_t kTilesToOverlap = 4;
  const auto ceil_div = [](std::int64_t a, std::int64_t b) { return (a + b - 1) / b; };
  const auto compute_part_size = [&](std::int64_t total, std::int64_t part_count) {
    return ceil_div(ceil_div(total, part_count), kRepeatLanes) * kRepeatLanes;
  };
  if (count < 0 || count > std::int64_t{1} << 56) {
    throw std::invalid_argument("tiling: the count is " + std::to_string(count) +
                                " but must be from 0 to 2^56");
  }

  Plan plan{};
  plan.count = count;
  const std::int64_t per_core =
      compute_part_size(std::max<std::int64_t>(count, 1),
                        std::clamp<std::int64_t>(count / kMinPerCore, 1, chip.cores));
  plan.elements_per_core = per_core;
  plan.cores = static_cast<std::int32_t>(std::max<std::int64_t>(ceil_div(count, per_core), 1));

  const std::int64_t select_scratch_bytes =
      requirements.mask_tiles > 0 ? chip.buffer_bytes - chip.scratch_start : 0;
  plan.limit_bytes = static_cast<std::int32_t>(chip.reported_bytes - select_scratch_bytes);
  // Sets the plan to `tile_count` equal tiles on each core, and returns whether they fit.
  const auto try_tile_count = [&](std::int64_t tile_count) {
    plan.elements_per_tile = static_cast<std::int32_t>(compute_part_size(per_core, tile_count));
    plan.buffer_count = plan.elements_per_tile < per_core ? 2 : 1;
    return requirements.get_total_bytes(plan) <= plan.limit_bytes;
  };

  // A binary search for the fewest tiles that fit.
  const std::int64_t full_speed_tiles = per_core * size_of(Format::float32) / kFullSpeedCopyBytes;
  std::int64_t low =
      std::max(ceil_div(per_core, kMaxPerTile), std::min(full_speed_tiles, kTilesToOverlap));
  if (try_tile_count(low)) return plan;
  std::int64_t high = per_core / kRepeatLanes;
  if (!try_tile_count(high)) {
    throw std::invalid_argument("tiling: the formula's live values need " +
                                std::to_string(requirements.get_total_bytes(plan)) +
                                " bytes of unified buffer, but the " + chip.name + " has " +
                                std::to_string(plan.limit_bytes));
  }
  while (high - low > 1) {
    const std::int64_t middle = (low + high) / 2;
    (try_tile_count(middle) ? high : low) = middle;
  }
  try_tile_count(high);
  return plan;
}

}  // namespace tilewise::ascend
