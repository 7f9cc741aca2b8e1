// The scalar pipe's cache of global memory, which is not coherent with copies or other cores.
//
// Values are always written through. This only tracks where a chip's values would differ.
#pragma once

#include <deque>
#include <map>

#include "access_history.h"
#include "global_memory.h"

namespace tilewise::sim {

class DataCache {
 public:
  explicit DataCache(const GlobalMemory& memory) : memory_(memory) {}

  /// `range` is inside `region`. Returns the range of the accessed cache lines.
  Range record_scalar_access(Range range, Range region, bool is_write);

  /// Records an access by a copy or another core, which bypasses this cache.
  void record_uncached_access(Range range, bool is_write, Call call);

  void flush(std::uint64_t address);
  void flush_all() { lines_.clear(); }

  /// Appends the writes that have not been flushed.
  void export_dirty_lines(std::vector<MemoryAccess>& accesses, int core) const;

 private:
  struct Line {
    std::uint64_t end;
    std::uint64_t dirty_mask = 0;  // A bit for each byte.
    std::uint64_t stale_mask = 0;
    Call last_write{};
    Call invalidating_call{};
  };

  const GlobalMemory& memory_;
  std::map<std::uint64_t, Line> lines_;
  std::deque<std::uint64_t> eviction_queue_;
};

}  // namespace tilewise::sim
