// Kernel launch: options, cost statistics and errors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "tilewise/sim/chip.h"
#include "tilewise/sim/source_location.h"

namespace tilewise::sim {

struct Options {
  Chip chip = kA2;
  int threads = 0;                   // Cores that run concurrently. 0 means one per processor.
  bool auto_sync = true;             // The device compiler's --cce-auto-sync.
  bool print_cost = false;           // To standard error.
  std::string timeline{};            // Output path of a Perfetto trace.
  double copy_bytes_per_cycle = 32;  // An assumption: the vendor publishes no rate.
};

/// The default launch options, initialized from the TILEWISE_SIM_* environment variables.
Options& options();

enum class Pipe : std::uint8_t { s, v, mte2, mte3 };
inline constexpr int kPipeCount = 4;

/// Counts are exact, and summed over cores. Cycles are a model's, never checked against a chip.
struct Cost {
  std::int64_t bytes_in = 0;  // Copied from global memory.
  std::int64_t bytes_out = 0;
  std::map<std::string, std::int64_t> instructions;
  std::int64_t peak_buffer_bytes = 0;                  // Maximum over cores.
  std::int64_t cycles = 0;                             // Of the slowest core.
  std::array<std::int64_t, kPipeCount> busy_cycles{};  // Of the same core.

  std::int64_t busy(Pipe pipe) const { return busy_cycles[static_cast<int>(pipe)]; }
};

/// docs/simulator.md says what each rule covers.
enum class Rule {
  alignment,
  assertion,
  bounds,
  budget,
  cache,
  cores,
  flag,
  hang,
  leak,
  overlap,
  parameter,
  queue,
  race,
  truncation,
  type,
  undefined,
};

/// A rule violation. what() is the report, which is also printed to standard error.
struct Error : std::runtime_error {
  static constexpr int kHost = -1;

  Error(Rule violated_rule, SourceLocation location, int core_index, const std::string& message);

  Rule rule;
  SourceLocation site;
  int core;
};

/// Registers memory not from GmAlloc for bounds-checked kernel access, for this object's lifetime.
class Borrowed {
 public:
  Borrowed(const void* data, std::size_t bytes, TILEWISE_SIM_LOCATION);
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed();

 private:
  std::uint64_t id_;
};

namespace detail {

struct Grid {
  std::int64_t blocks;
  int cores_per_block;
  SourceLocation location;
};

struct Program {
  void (*run)(const void* closure);
  const void* closure;
  std::vector<const void*> arguments;  // Reports identify memory by argument index.
};

Cost run_program(const Options& options, Grid grid, const Program& program);

template <class T>
const void* get_pointer_argument(const T& argument) {
  if constexpr (std::is_convertible_v<T, const void*>) return argument;
  return nullptr;
}

template <class Kernel, class... Arguments>
Cost run_kernel(const Options& options, Grid grid, Kernel& kernel, const Arguments&... arguments) {
  const auto call = [&] { kernel(arguments...); };
  const auto invoke = [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); };
  return run_program(options, grid, {invoke, &call, {get_pointer_argument(arguments)...}});
}

}  // namespace detail

/// Runs kernel(arguments...) on each of 1 to 65535 vector cores. Throws Error.
template <class Kernel, class... Arguments>
Cost launch(const Options& options, IntegerWithLocation cores, Kernel&& kernel,
            Arguments... arguments) {
  return detail::run_kernel(options, {cores.value, 1, cores.location}, kernel, arguments...);
}

template <class Kernel, class... Arguments>
Cost launch(IntegerWithLocation cores, Kernel&& kernel, Arguments... arguments) {
  return launch(options(), cores, kernel, arguments...);
}

}  // namespace tilewise::sim
