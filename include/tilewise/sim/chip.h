// Per-chip parameters. The instructions and their numerics are always the A2's.
#pragma once

#include <cstdint>

namespace tilewise::sim {

struct Chip {
  const char* name;
  std::int64_t buffer_bytes;    // The maximum that InitBuffer can allocate.
  std::int64_t reported_bytes;  // The buffer size that the chip reports to host tiling.
  std::int64_t scratch_start;   // Start address of Select's scratch area.
  int cores;                    // Vector cores, which limit only a kernel that calls SyncAll.
};

inline constexpr Chip kA2{"A2", 196608, 196352, 188416, 48};
inline constexpr Chip kA3{"A3", 196608, 196352, 188416, 48};
inline constexpr Chip k950{"950", 253952, 253952, 253952, 64};

inline constexpr Chip kChips[] = {kA2, kA3, k950};

}  // namespace tilewise::sim
