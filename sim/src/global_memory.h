// The host memory that kernels may use.
#pragma once

#include <span>

#include "report.h"

namespace tilewise::sim {

struct Region {
  Range range;
  Range guard_range;  // Out-of-bounds addresses in this range are attributed to this region.
  Call allocation_call;
  std::uint64_t id = 0;
  int argument_index = -1;
};

/// A snapshot of the regions registered at launch.
class GlobalMemory {
 public:
  explicit GlobalMemory(std::span<const void* const> arguments);

  /// Fails the current core if the access is invalid. Returns the enclosing accessible range.
  Range check_access(Range range, bool is_write) const;

  std::string describe(Range range) const;

 private:
  const Region* find(Range range) const;

  std::vector<Region> regions_;
};

inline std::byte* to_host_pointer(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tilewise::sim
