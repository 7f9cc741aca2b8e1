// One vector core: its state, and the checked memory accesses that instructions use.
#pragma once

#include <deque>
#include <unordered_map>

#include "buffer_manager.h"
#include "cost_counter.h"
#include "data_cache.h"
#include "tilewise/sim/copy.h"

namespace tilewise::sim {

using detail::GlobalView;

class Scheduler;

/// The special registers.
struct ModeRegisters {
  /// Low word first. In counter mode, the lane count.
  std::array<std::uint64_t, 2> mask{~0ULL, ~0ULL};
  std::optional<Call> counter_mode_call;  // Set while counter mode is enabled.
  detail::AtomicOp atomic = detail::AtomicOp::none;
  ElementType atomic_type = ElementType::other;
  Call atomic_mode_call{};
  std::optional<std::uint64_t> pad_value;
  std::optional<float> deq_scale;
  bool saturate = false;
};

/// State shared by all cores of a launch.
struct LaunchContext {
  const Options& options;
  detail::Grid grid;
  GlobalMemory memory;
  Scheduler& scheduler;
};

class Core : public CoreContext {
 public:
  Core(const LaunchContext& launch_context, int core_index);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() { current_core = nullptr; }

  /// Issues the current call as an instruction on `pipe`.
  void issue(Pipe pipe);
  void add_cycles(std::int64_t cycles);

  /// Fails unless `tensor` is usable, aligned to `alignment`, and at least `bytes` long.
  void check_tensor(const LocalView& tensor, const char* role, std::int64_t bytes,
                    int alignment = kBlockBytes) const;
  /// Records an access to the unified buffer and checks it for races.
  void access_local(Range range, AccessKind kind);
  /// Calls check_tensor and access_local on the first `bytes` bytes of `tensor`.
  Range access_tensor(const LocalView& tensor, const char* role, std::int64_t bytes,
                      AccessKind kind);
  void check_defined(Range range, const char* verb) const;

  /// Records an access to global memory and checks its bounds, races and cache coherence.
  std::byte* access_global(Range range, AccessKind kind);

  /// A reference from GlobalTensor::operator() is a write only if the value changes, so it is
  /// checked later, by resolve_references.
  void track_reference(Range range);
  void resolve_references(std::size_t keep_count = 0);

  /// Drains the pipes, and returns the global accesses since the last SyncAll.
  std::vector<MemoryAccess> end_phase();
  /// Checks for leaks, set flags and enabled modes, and finalizes cost_counter.
  void finish();

  const LaunchContext& launch;
  int started_core_count;  // As on a device, which may start fewer than the simulator.
  PipeSynchronizer pipes;
  LocalMemory local_memory;
  BufferManager buffers;
  DataCache cache;
  ModeRegisters modes;
  CostCounter cost_counter;
  AscendC::TPipe* tpipe = nullptr;
  std::uint8_t* workspace = nullptr;
  bool is_mid_line = false;  // printf's last output did not end with a newline.

 private:
  struct CallSiteCounter : CallSite {
    std::int64_t count = 0;
  };
  using CallSiteKey = std::tuple<const char*, const char*, int, Pipe>;
  struct CallSiteHash {
    std::size_t operator()(const CallSiteKey& key) const { return std::get<int>(key); }
  };
  struct PendingReference {
    Range range;
    SourceLocation location;
    std::string original_bytes;
  };

  [[noreturn]] void report_race(const AccessHistory::Race& race, AccessKind kind,
                                const std::string& bytes) const;
  void check_polling(Range range, AccessKind kind);

  std::unordered_map<CallSiteKey, CallSiteCounter, CallSiteHash> call_counters_;
  const CallSite* call_site_ = nullptr;
  AccessHistory local_history_;
  AccessHistory global_history_;
  std::deque<PendingReference> pending_references_;
  std::uint64_t last_read_address_ = 0;
  std::int64_t poll_count_ = 0;
};

/// Records the current API call and returns this thread's core.
inline Core& begin_call(const char* name, SourceLocation location) {
  if (current_core == nullptr) {
    fail_on_host(Rule::parameter, location, name, " is called outside ICPU_RUN_KF or launch");
  }
  current_core->call = {name, location};
  return static_cast<Core&>(*current_core);
}

/// For calls that cannot fail, and so need no location.
inline Core& begin_call(const char* name) {
  return begin_call(
      name, current_core != nullptr ? current_core->call.location : SourceLocation{"<kernel>", 0});
}

inline Core& issue(Pipe pipe, const char* name, SourceLocation location) {
  Core& core = begin_call(name, location);
  core.issue(pipe);
  return core;
}

}  // namespace tilewise::sim
