// The benchmark's table, and helpers for its sections.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

namespace tilewise::bench {

inline constexpr std::int64_t kMebi = 1 << 20;

class Report {
 public:
  explicit Report(std::string filter) : filter_(std::move(filter)) {}

  /// Starts a row, under its section's heading, unless the filter excludes it.
  bool begin_row(const char* heading, const std::string& text) {
    if ((heading + (' ' + text)).find(filter_) == std::string::npos) return false;
    if (heading != heading_) std::printf("\n%s\n", heading_ = heading);
    std::printf("  %-44s", text.c_str());
    std::fflush(stdout);
    return true;
  }

  void end_row_with_target(bool is_met, const char* target) {
    ++target_count_;
    missed_count_ += is_met ? 0 : 1;
    std::printf("  target %s: %s\n", target, is_met ? "met" : "MISSED");
  }

  void print_summary() const {
    std::printf("\n%d of %d targets met\n", target_count_ - missed_count_, target_count_);
  }

 private:
  std::string filter_;
  const char* heading_ = nullptr;
  int target_count_ = 0;
  int missed_count_ = 0;
};

template <class Work>
void parallel_for(int thread_count, std::int64_t count, Work work) {
  if (thread_count == 1) return work(0, count);
#pragma omp parallel for num_threads(thread_count)
  for (int t = 0; t < thread_count; ++t)
    work(count * t / thread_count, count * (t + 1) / thread_count);
}

inline double to_ns_per_element(double seconds, std::int64_t size) {
  return 1e9 * seconds / static_cast<double>(size);
}

void benchmark_bandwidth(Report& report);
void benchmark_std_pow(Report& report);
void benchmark_overhead(Report& report);
void benchmark_layouts(Report& report);
void benchmark_special_values(Report& report);
void benchmark_sparse(Report& report);

}  // namespace tilewise::bench
