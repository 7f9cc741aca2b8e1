// The host's side of a launch.
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "scheduler.h"
#include "tikicpulib.h"

namespace tilewise::sim {
namespace {

constexpr std::int64_t kMaxBlocks = 65535;

std::atomic<KernelMode> kernel_mode = KernelMode::MIX_MODE;

std::string_view get_environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

int parse_integer_variable(const char* name, int default_value, int max_value) {
  const std::string_view value = get_environment_variable(name);
  if (value.empty()) return default_value;
  int number = -1;
  const char* const end = std::from_chars(value.data(), value.data() + value.size(), number).ptr;
  if (end != value.data() + value.size() || number < 0 || number > max_value) {
    throw std::invalid_argument(
        concat(name, " is \"", value, "\" but must be from 0 to ", max_value));
  }
  return number;
}

Chip parse_chip_variable(const char* name) {
  const std::string_view value = get_environment_variable(name);
  std::string names;
  for (const Chip& chip : kChips) {
    if (value.empty() || value == chip.name) return chip;
    names += concat(' ', chip.name);
  }
  throw std::invalid_argument(concat(name, " is \"", value, "\" but must be one of", names));
}

CostCounter run_and_report(const Options& options, detail::Grid grid,
                           const detail::Program& program) {
  try {
    return Scheduler(options, grid, program).run();
  } catch (Error& error) {
    if (grid.cores_per_block > 1 && (error.core >= grid.blocks || error.rule == Rule::cores)) {
      static_cast<std::runtime_error&>(error) = std::runtime_error(
          concat(error.what(),
                 "\n  MIX_MODE started two cores for each block. A vector kernel's test "
                 "usually calls SetKernelMode(KernelMode::AIV_MODE)."));
    }
    throw_error(error);
  }
}

}  // namespace

Options& options() {
  static Options defaults{
      .chip = parse_chip_variable("TILEWISE_SIM_CHIP"),
      .threads = parse_integer_variable("TILEWISE_SIM_THREADS", 0, 1024),
      .auto_sync = parse_integer_variable("TILEWISE_SIM_AUTO_SYNC", 1, 1) != 0,
      .print_cost = parse_integer_variable("TILEWISE_SIM_COST", 0, 1) != 0,
      .timeline = std::string(get_environment_variable("TILEWISE_SIM_TIMELINE"))};
  return defaults;
}

int detail::get_cores_per_block(SourceLocation location) {
  if (kernel_mode == KernelMode::AIC_MODE) {
    fail_on_host(Rule::parameter, location, "AIC_MODE starts cube cores, which are not supported");
  }
  return kernel_mode == KernelMode::MIX_MODE ? 2 : 1;
}

Cost detail::run_program(const Options& options, Grid grid, const Program& program) {
  if (current_core != nullptr)
    fail(Rule::parameter, "is followed by a nested launch, which is not supported");
  if (grid.blocks < 1 || grid.blocks > kMaxBlocks) {
    fail_on_host(Rule::parameter, grid.location, "the launch requests ", grid.blocks,
                 " blocks, which must be from 1 to ", kMaxBlocks);
  }
  if (!(options.copy_bytes_per_cycle > 0)) {
    fail_on_host(Rule::parameter, grid.location, "copy_bytes_per_cycle must be greater than 0");
  }
  CostCounter cost_counter = run_and_report(options, grid, program);
  if (options.print_cost) cost_counter.print();
  if (!options.timeline.empty()) {
    std::ofstream file(options.timeline);
    cost_counter.write_timeline(file);
    if (!file.flush()) {
      fail_on_host(Rule::parameter, grid.location, "cannot write the timeline to ",
                   options.timeline);
    }
  }
  return std::move(cost_counter.cost);
}

}  // namespace tilewise::sim

void AscendC::SetKernelMode(KernelMode mode) { tilewise::sim::kernel_mode = mode; }
