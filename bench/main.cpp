// Times the operators and reports the speed targets. An argument selects rows by substring.
// A missed target is not a failure, since timings depend on the machine. An incorrect result is.
#include <exception>

#include "bench/report.h"
#include "tilewise/runtime.h"

int main(int argc, char** argv) try {
  using namespace tilewise;
  using namespace tilewise::bench;
  std::printf("%s, %d threads\n", std::string(to_string(instruction_set())).c_str(), num_threads());
  Report report(argc > 1 ? argv[1] : "");
  for (const auto section : {benchmark_bandwidth, benchmark_std_pow, benchmark_overhead,
                             benchmark_layouts, benchmark_special_values, benchmark_sparse}) {
    section(report);
  }
  report.print_summary();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
