// The latest accesses to each byte of an address space, from which races are found.
#pragma once

#include <map>

#include "pipe_synchronizer.h"

namespace tilewise::sim {

/// A call in the kernel that issues instructions, and their pipe.
struct CallSite {
  Call call;
  Pipe pipe;
};

enum class AccessKind : std::uint8_t {
  write,
  atomic,
  cache_line,    // Other bytes of a line that a scalar write will overwrite.
  cached_write,  // From before SyncAll, and not yet in memory.
  read,
};

/// A global memory access, for conflict detection between cores.
struct MemoryAccess {
  Range range;
  AccessKind kind;
  int core;
  Call call;
};

class AccessHistory {
 public:
  struct AccessRecord {
    const CallSite* call_site = nullptr;
    std::uint64_t sequence_number = 0;

    bool operator==(const AccessRecord&) const = default;
  };

  struct Race {
    Range range;
    const CallSite* call_site;
    AccessKind kind;
  };

  AccessHistory(PipeSynchronizer& pipes, bool auto_sync) : pipes_(pipes), auto_sync_(auto_sync) {
    clear();
  }

  /// Finds an earlier conflicting access that may not have finished. Synchronizes the pipes where
  /// the device compiler's auto-sync would.
  std::optional<Race> find_race(Range range, AccessKind kind, Pipe pipe);

  /// Like find_race, but also records the current instruction's access.
  std::optional<Race> record(Range range, AccessKind kind, const CallSite* call_site);

  AccessRecord get_last_write(std::uint64_t address) const;

  /// Appends the history to `accesses` and clears it.
  void export_accesses(std::vector<MemoryAccess>& accesses, int core);

 private:
  /// One record for each of write, atomic and cache_line, then one for each pipe's reads.
  static constexpr int kFirstReadSlot = static_cast<int>(AccessKind::cache_line) + 1;
  using IntervalRecords = std::array<AccessRecord, kFirstReadSlot + kPipeCount>;
  /// Each interval extends from its key to the next key.
  using IntervalMap = std::map<std::uint64_t, IntervalRecords>;

  static AccessKind to_access_kind(int slot) {
    return slot < kFirstReadSlot ? static_cast<AccessKind>(slot) : AccessKind::read;
  }

  std::optional<Race> find_race_in_interval(IntervalMap::iterator interval, Range range,
                                            AccessKind kind, Pipe pipe);
  void compact();
  void clear() { intervals_ = {{0, {}}, {~std::uint64_t{0}, {}}}; }

  PipeSynchronizer& pipes_;
  bool auto_sync_;
  IntervalMap intervals_;
  std::size_t compaction_threshold_ = 256;
};

}  // namespace tilewise::sim
