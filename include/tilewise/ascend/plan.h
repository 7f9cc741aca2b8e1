// What the host tells a kernel. Plain data, which both compilers read.
#pragma once

#include <cstdint>

#include "tilewise/formula.h"

// The host compiles the headers that count a formula's buffers, and has no such qualifier.
#if !defined(__aicore__) && (!defined(__CCE_AICORE__) || defined(ASCENDC_CPU_DEBUG))
#define __aicore__  // NOLINT(bugprone-reserved-identifier): the vendor's name.
#endif

namespace tilewise::ascend {

inline constexpr int kMaxTileOperands = 16;

enum class Format : std::uint8_t { float32, float16, bfloat16 };

__aicore__ inline constexpr int size_of(Format format) { return format == Format::float32 ? 4 : 2; }

inline constexpr int kBlockBytes = 32;
inline constexpr int kRepeatLanes = 64;  // Of float.
inline constexpr int kConstantBytes = 2 * kBlockBytes;

struct Plan {
  std::int64_t count;
  std::int64_t elements_per_core;  // This and elements_per_tile are whole repeats.
  std::int32_t elements_per_tile;
  std::int32_t cores;
  std::int32_t buffer_count;  // Of each queue: 1 or 2.
  std::int32_t limit_bytes;   // Of the core's buffer.
  Format formats[kMaxTileOperands];
  Format scalars;  // Of the one-element tensors that hold parameters.
};

__aicore__ inline constexpr int get_mask_bytes(int elements_per_tile) {
  return (elements_per_tile / 8 + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

/// A formula's use of the core's unified buffer.
struct BufferRequirements {
  int in_bytes = 0;  // For each element.
  int out_bytes = 0;
  int scratch_tiles = 0;  // Of float.
  int mask_tiles = 0;

  // The work buffer holds the constants, then the scratch tiles, then the masks.
  __aicore__ inline static constexpr int get_scratch_offset(int index, int elements_per_tile) {
    return kConstantBytes + index * elements_per_tile * 4;
  }
  __aicore__ inline constexpr int get_mask_offset(int index, int elements_per_tile) const {
    return get_scratch_offset(scratch_tiles, elements_per_tile) +
           index * get_mask_bytes(elements_per_tile);
  }
  __aicore__ inline constexpr int get_work_bytes(int elements_per_tile) const {
    return get_mask_offset(mask_tiles, elements_per_tile);
  }
  __aicore__ inline constexpr int get_total_bytes(const Plan& plan) const {
    return plan.buffer_count * (in_bytes + out_bytes) * plan.elements_per_tile +
           get_work_bytes(plan.elements_per_tile);
  }
};

/// An entry point's last argument.
template <class Op>
struct Tiling {
  Plan plan;
  typename Op::Params params;
};

}  // namespace tilewise::ascend
