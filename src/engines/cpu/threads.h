// Sharing work among OpenMP's threads.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "engines/cpu/float_mode.h"
#include "tilewise/runtime.h"

namespace tilewise::cpu {

/// The threads that are worth waking for a job that loads and stores `accesses` elements.
inline int choose_thread_count(std::int64_t accesses) {
  constexpr std::int64_t kAccessesPerThread = 1 << 15;
  const std::int64_t useful = accesses / kAccessesPerThread;
  return useful < 2 ? 1 : static_cast<int>(std::min<std::int64_t>(useful, num_threads()));
}

/// Calls work(partition) for each of `partition_count` partitions. If one throws, as when
/// scratch memory cannot be allocated, this rethrows after the parallel region.
template <class Work>
void run_in_parallel(int partition_count, Work work) {
  if (partition_count == 1) return work(0);
  std::exception_ptr error;
  std::atomic_flag has_error;
  // Always the whole team: libgomp ends the threads that a smaller team leaves out.
#pragma omp parallel num_threads(num_threads())
  {
    const StandardFloatMode mode;
    for (int partition = omp_get_thread_num(); partition < partition_count;
         partition += omp_get_num_threads()) {
      try {
        work(partition);
      } catch (...) {
        if (!has_error.test_and_set()) error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

/// Calls work(task) for each task. Each thread takes the next one whenever it finishes one.
template <class Work>
void run_task_queue(int thread_count, std::size_t task_count, Work work) {
  std::atomic<std::size_t> next_task = 0;
  run_in_parallel(thread_count, [&](int) {
    for (std::size_t task = next_task++; task < task_count; task = next_task++) work(task);
  });
}

/// Calls work(begin, end) on even slices of [0, count).
template <class Work>
void run_in_slices(int partition_count, std::int64_t count, Work work) {
  if (partition_count == 1) return work(0, count);
  run_in_parallel(partition_count, [&](int partition) {
    const auto start = [&](int n) {
      return count / partition_count * n + std::min<std::int64_t>(n, count % partition_count);
    };
    work(start(partition), start(partition + 1));
  });
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace tilewise::cpu
