// Runs the cores of a launch on threads, with the same outcome whatever their timing.
//
// SyncAll divides a launch into phases, and cores begin each phase in order. So a core can always
// wait for lower-indexed cores, which makes atomics, output and the reported error deterministic.
#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "core.h"

namespace tilewise::sim {

class Scheduler {
 public:
  Scheduler(const Options& options, detail::Grid grid, const detail::Program& program);

  /// Throws the failure of the lowest core that failed.
  CostCounter run();

  // These are called by a running core.

  /// Returns once the first `cores` cores have all arrived.
  void wait_at_barrier(Core& core, int core_count);
  /// Returns once every lower core has ended this phase.
  void wait_for_lower_cores(const Core& core);
  void print(const Core& core, const std::string& output);
  void warn(const std::string& warning);

 private:
  /// Unwinds a waiting core after another has failed.
  struct Cancelled {};

  struct BarrierArrival {
    Call call;
    int core_count;
    std::int64_t time;
  };

  void run_worker();
  void run_core(int index);
  void end_phase(int index, const std::vector<MemoryAccess>& accesses);
  void complete_phase();
  void record_failure(int index, std::exception_ptr failure);

  const detail::Program& program_;
  const LaunchContext launch_;
  const int core_count_;
  const int max_running_count_;

  std::mutex mutex_;
  std::condition_variable state_changed_;
  std::deque<std::thread> threads_;
  int next_core_ = 0;  // The next core to begin the first phase.
  int running_count_ = 0;
  std::set<int> active_cores_;    // Cores that have yet to end this phase, once started.
  std::set<int> resuming_cores_;  // Cores waiting to leave the barrier.
  std::map<int, BarrierArrival> arrivals_;
  std::int64_t barrier_time_ = 0;
  std::vector<MemoryAccess> accesses_;
  std::vector<MemoryAccess> previous_accesses_;
  std::map<int, std::string> output_;
  std::set<std::string> warnings_;
  std::exception_ptr failure_;
  int failed_core_;
  CostCounter cost_counter_;
};

}  // namespace tilewise::sim
