// Compiling CPU kernels at run time.
#pragma once

#include <atomic>
#include <string>

#include "kernels/cpu/kernel.h"

namespace tilewise::cpu {

/// The name that the source of a JIT kernel gives its KernelTable.
inline constexpr const char* kJitTableName = "kernels";

/// Compiles one source file, or finds it in the cache, whatever TILEWISE_JIT is. The kernels last
/// for the process. Throws CompileError if the compiler fails.
const KernelTable& compile_kernels(const std::string& source, Isa isa);

/// The kernels of one source file, compiled when TILEWISE_JIT says, which must not be `off`. Until
/// then callers run slower code, which gives the same bits. It must last for the process.
class JitKernel {
 public:
  JitKernel(std::string source, Isa isa);

  /// Null until it has been compiled, and for good if that fails. It never waits.
  const KernelTable* get_table() {
    if (is_pending_) poll();
    return table_;
  }

  /// The table's first function, or null.
  KernelFunction get_function() {
    const KernelTable* const table = get_table();
    return table == nullptr ? nullptr : table->kernels->function;
  }

  bool is_pending() const { return is_pending_; }

  /// Counts its lifetime as time spent in the slower code. Enough of that queues the compilation.
  class FallbackTimer {
   public:
    explicit FallbackTimer(JitKernel& kernel);
    ~FallbackTimer();
    FallbackTimer(const FallbackTimer&) = delete;
    FallbackTimer& operator=(const FallbackTimer&) = delete;

   private:
    JitKernel& kernel_;
    std::int64_t start_time_;
  };

 private:
  void poll();

  /// Sets the table to load_table(), unless that is null. If load_table throws, the source is never
  /// compiled, and the process's first such failure prints a warning.
  template <class LoadTable>
  void update(LoadTable load_table);

  std::string source_;
  Isa isa_;
  std::atomic<const KernelTable*> table_ = nullptr;
  std::atomic<bool> is_pending_ = true;
  std::atomic<std::int64_t> fallback_nanoseconds_ = 0;
  std::atomic<std::int64_t> last_poll_time_ = 0;
};

}  // namespace tilewise::cpu
