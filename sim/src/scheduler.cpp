#include "scheduler.h"

#include <cfenv>
#include <cstdio>
#include <utility>

#include "conflicts.h"

namespace tilewise::sim {
namespace {

/// Keeps results independent of the calling thread's rounding mode and flush-to-zero setting.
class ScopedDefaultFloatEnvironment {
 public:
  ScopedDefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ScopedDefaultFloatEnvironment(const ScopedDefaultFloatEnvironment&) = delete;
  ScopedDefaultFloatEnvironment& operator=(const ScopedDefaultFloatEnvironment&) = delete;
  ~ScopedDefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace

Scheduler::Scheduler(const Options& options, detail::Grid grid, const detail::Program& program)
    : program_(program),
      launch_{options, grid, GlobalMemory(program.arguments), *this},
      core_count_(static_cast<int>(grid.blocks) * grid.cores_per_block),
      max_running_count_(std::clamp<int>(
          options.threads > 0 ? options.threads : std::thread::hardware_concurrency(), 1,
          core_count_)),
      failed_core_(core_count_) {}

CostCounter Scheduler::run() {
  std::unique_lock lock(mutex_);
  try {
    for (int worker = 1; worker < max_running_count_; ++worker)
      threads_.emplace_back(&Scheduler::run_worker, this);
  } catch (const std::system_error&) {
    record_failure(-1, std::current_exception());
  }
  lock.unlock();
  run_worker();
  lock.lock();
  while (!threads_.empty()) {
    std::thread thread = std::move(threads_.front());
    threads_.pop_front();
    lock.unlock();
    thread.join();
    lock.lock();
  }
  for (const std::string& warning : warnings_) std::fprintf(stderr, "%s\n", warning.c_str());
  if (failure_) std::rethrow_exception(failure_);
  return std::move(cost_counter_);
}

void Scheduler::run_worker() {
  const ScopedDefaultFloatEnvironment float_environment;
  std::unique_lock lock(mutex_);
  while (next_core_ < core_count_ && !failure_) {
    const int index = next_core_++;
    active_cores_.insert(index);
    ++running_count_;
    lock.unlock();
    run_core(index);
    lock.lock();
  }
}

void Scheduler::run_core(int index) {
  std::optional<Core> core;
  std::vector<MemoryAccess> accesses;
  std::exception_ptr failure;
  try {
    core.emplace(launch_, index);
    program_.run(program_.closure);
    accesses = core->end_phase();
    core->finish();
  } catch (const Cancelled&) {
    return;
  } catch (...) {
    failure = std::current_exception();
  }
  if (core && core->failure) failure = std::make_exception_ptr(*core->failure);
  const std::lock_guard lock(mutex_);
  if (failure) {
    record_failure(index, failure);
  } else {
    cost_counter_.add_core(index, core->cost_counter);
  }
  end_phase(index, accesses);
}

void Scheduler::record_failure(int index, std::exception_ptr failure) {
  if (index >= failed_core_) return;
  failed_core_ = index;
  failure_ = std::move(failure);
}

void Scheduler::end_phase(int index, const std::vector<MemoryAccess>& accesses) {
  --running_count_;
  active_cores_.erase(index);
  accesses_.insert(accesses_.end(), accesses.begin(), accesses.end());
  const int lowest_core =
      std::min(active_cores_.empty() ? core_count_ : *active_cores_.begin(), failed_core_);
  while (!output_.empty() && output_.begin()->first <= lowest_core) {
    std::fputs(output_.extract(output_.begin()).mapped().c_str(), stdout);
  }
  if (active_cores_.empty() && next_core_ == core_count_ && !failure_) complete_phase();
  state_changed_.notify_all();
}

void Scheduler::complete_phase() {
  std::optional<Error> error = find_conflict(accesses_, launch_.memory);
  previous_accesses_ = std::exchange(accesses_, {});
  for (const auto& [index, arrival] : arrivals_) {
    for (int peer = 0; peer < arrival.core_count && !error; ++peer) {
      if (arrivals_.contains(peer)) continue;
      error.emplace(Rule::hang, arrival.call.location, index,
                    concat("SyncAll waits for ", arrival.core_count, " cores, but core ", peer,
                           " has returned without reaching it"));
    }
    barrier_time_ = std::max(barrier_time_, arrival.time);
    resuming_cores_.insert(index);
  }
  arrivals_.clear();
  active_cores_ = resuming_cores_;
  if (error) record_failure(-1, std::make_exception_ptr(*error));
}

void Scheduler::wait_at_barrier(Core& core, int core_count) {
  const std::vector<MemoryAccess> accesses = core.end_phase();
  std::unique_lock lock(mutex_);
  // This thread blocks with the core's stack, so start another worker.
  if (next_core_ < core_count_ && !failure_) threads_.emplace_back(&Scheduler::run_worker, this);
  arrivals_[core.index] = {core.call, core_count, core.pipes.get_end_time()};
  end_phase(core.index, accesses);
  state_changed_.wait(lock, [&] {
    return failure_ || (running_count_ < max_running_count_ && !resuming_cores_.empty() &&
                        *resuming_cores_.begin() == core.index);
  });
  if (failure_) throw Cancelled();
  resuming_cores_.erase(core.index);
  ++running_count_;
  state_changed_.notify_all();

  core.pipes.advance_time(Pipe::s, barrier_time_ - core.pipes.get_end_time());
  core.cache.export_dirty_lines(accesses_, core.index);
  for (const MemoryAccess& access : previous_accesses_) {
    if (access.core != core.index && access.kind <= AccessKind::atomic) {
      core.cache.record_uncached_access(access.range, true, access.call);
    }
  }
}

void Scheduler::wait_for_lower_cores(const Core& core) {
  std::unique_lock lock(mutex_);
  state_changed_.wait(
      lock, [&] { return failed_core_ < core.index || *active_cores_.begin() == core.index; });
  if (failed_core_ < core.index) throw Cancelled();
}

void Scheduler::print(const Core& core, const std::string& output) {
  const std::lock_guard lock(mutex_);
  if (*active_cores_.begin() == core.index && core.index <= failed_core_) {
    std::fputs(output.c_str(), stdout);
    std::fflush(stdout);  // The kernel may be about to crash.
  } else {
    output_[core.index] += output;
  }
}

void Scheduler::warn(const std::string& warning) {
  const std::lock_guard lock(mutex_);
  warnings_.insert(warning);
}

}  // namespace tilewise::sim
