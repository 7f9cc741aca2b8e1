#include "engines/cpu/jit.h"

#include <pthread.h>

#include <cstdio>
#include <ctime>
#include <memory>
#include <utility>

#include "jit/cache.h"
#include "jit/compilation.h"

namespace tilewise::cpu {
namespace {

using jit::Compilation;

constexpr std::int64_t kThresholdNanoseconds = 50'000'000;

constexpr const char* kExportedFunction = R"(
extern "C" [[gnu::visibility("default")]] const tilewise::cpu::KernelTable* tilewise_get_kernels() {
  return &tilewise::cpu::TILEWISE_ISA::HWY_CONCAT(kernels_, TILEWISE_ISA);
}
)";

/// A shared library of kernels, which may not have been compiled yet.
class KernelLibrary {
 public:
  // CXXFLAGS is left out, since a flag such as -march could change the results.
  KernelLibrary(const std::string& source, Isa isa)
      : source_(source + kExportedFunction), command_(jit::get_compiler()) {
    for (const std::string& flag : jit::get_isa_flags(isa)) command_.push_back(flag);
  }

  /// Null if the cache does not have it.
  const KernelTable* load_from_cache() const {
    const auto entry = jit::read_cache(make_key(), ".so");
    return entry ? &load_table(*entry) : nullptr;
  }

  Compilation start_compilation(Compilation::Priority priority) const {
    jit::Arguments command = command_;
    for (const std::string& flag : jit::get_common_flags()) command.push_back(flag);
    return {command, source_, priority};
  }

  const KernelTable& finish_compilation(const Compilation& compilation) const {
    return load_table(jit::write_cache(make_key(), ".so", compilation.wait_for_library()));
  }

 private:
  static const KernelTable& load_table(const jit::CacheEntry& entry) {
    void* const symbol = jit::load_symbol(entry.path, "tilewise_get_kernels");
    return *reinterpret_cast<const KernelTable* (*)()>(symbol)();
  }

  std::string make_key() const {
    std::string key = source_;
    for (const std::string& word : command_) key += word + '\n';
    return key;
  }

  std::string source_;
  jit::Arguments command_;
};

struct BackgroundTask {
  JitKernel& kernel;
  KernelLibrary library;
  Compilation compilation = library.start_compilation(Compilation::Priority::low);
};

constinit std::atomic_flag is_task_locked;
constinit BackgroundTask* running_task = nullptr;

// The task belongs to the parent. A child that needs that kernel starts its own.
[[gnu::constructor]] void reset_task_at_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    running_task = nullptr;
    is_task_locked.clear();
  });
}

void warn_once(const char* cause) {
  static constinit std::atomic_flag has_warned;
  if (has_warned.test_and_set()) return;
  std::fprintf(stderr,
               "tilewise: warning: a kernel was not compiled, so slower code gives the same "
               "results. Set CXX to a C++20 compiler, or TILEWISE_JIT to off. Cause: %.2000s\n",
               cause);
}

/// Advances once for each timer tick, and is cheap to read. A short interval is one tick or none,
/// and the sum of many is still their duration.
std::int64_t read_coarse_nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

const KernelTable& compile_kernels(const std::string& source, Isa isa) {
  const KernelLibrary library(source, isa);
  if (const KernelTable* table = library.load_from_cache()) return *table;
  return library.finish_compilation(library.start_compilation(Compilation::Priority::normal));
}

template <class LoadTable>
void JitKernel::update(LoadTable load_table) try {
  if (const KernelTable* table = load_table()) {
    table_ = table;
    is_pending_ = false;
  }
} catch (const std::exception& error) {
  is_pending_ = false;
  warn_once(error.what());
}

JitKernel::JitKernel(std::string source, Isa isa) : source_(std::move(source)), isa_(isa) {
  if (jit::get_mode() == jit::Mode::wait) {
    update([&] { return &compile_kernels(source_, isa_); });
  } else {
    update([&] { return KernelLibrary(source_, isa_).load_from_cache(); });
  }
}

/// Starts the process's one background compilation, or completes the running one if it has ended.
void JitKernel::poll() {
  if (fallback_nanoseconds_ < kThresholdNanoseconds) return;
  // Polling is a system call, so it happens at most once for each timer tick.
  const std::int64_t now = read_coarse_nanoseconds();
  if (last_poll_time_.exchange(now) == now || is_task_locked.test_and_set()) return;
  if (running_task == nullptr) {
    update([&] {
      const KernelLibrary library(source_, isa_);
      const KernelTable* table = library.load_from_cache();  // Another process may have added it.
      if (table == nullptr) running_task = new BackgroundTask{*this, library};
      return table;
    });
  } else if (running_task->compilation.is_finished()) {
    const std::unique_ptr<BackgroundTask> task(std::exchange(running_task, nullptr));
    task->kernel.update([&] { return &task->library.finish_compilation(task->compilation); });
  }
  is_task_locked.clear();
}

JitKernel::FallbackTimer::FallbackTimer(JitKernel& kernel)
    : kernel_(kernel), start_time_(read_coarse_nanoseconds()) {}

JitKernel::FallbackTimer::~FallbackTimer() {
  const std::int64_t duration = read_coarse_nanoseconds() - start_time_;
  if (duration > 0) kernel_.fallback_nanoseconds_ += duration;
}

}  // namespace tilewise::cpu
