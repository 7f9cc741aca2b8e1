// Interleaved timing, because a machine's speed drifts too much to compare separate runs.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

namespace tilewise::reference {

using TimedFunction = std::function<void()>;

/// Returns each function's median seconds per call. `reset` runs, untimed, before each sample.
inline std::vector<double> time_interleaved(
    const std::vector<TimedFunction>& functions, int round_count = 11,
    const TimedFunction& reset = [] {}) {
  constexpr double kSampleSeconds = 1e-3;
  const auto time_per_call = [](const TimedFunction& function, std::int64_t call_count) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < call_count; ++i) function();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(call_count);
  };
  std::vector<std::vector<double>> samples(functions.size());
  std::vector<double> min_seconds(functions.size(), kSampleSeconds);
  for (int round = -1; round < round_count; ++round) {  // Round -1 calibrates call_count.
    for (std::size_t k = 0; k < functions.size(); ++k) {
      reset();
      functions[k]();  // Warms the caches.
      const auto call_count = static_cast<std::int64_t>(kSampleSeconds / min_seconds[k]);
      const double seconds = time_per_call(functions[k], call_count);
      min_seconds[k] = std::clamp(seconds, 1e-8, min_seconds[k]);
      if (round >= 0) samples[k].push_back(seconds);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::sort(times.begin(), times.end());
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

}  // namespace tilewise::reference
