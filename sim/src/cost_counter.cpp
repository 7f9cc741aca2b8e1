#include "cost_counter.h"

#include <cstdio>
#include <iomanip>
#include <utility>

namespace tilewise::sim {

void CostCounter::add_core(int core, const CostCounter& other) {
  cost.bytes_in += other.cost.bytes_in;
  cost.bytes_out += other.cost.bytes_out;
  for (const auto& [name, count] : other.cost.instructions) cost.instructions[name] += count;
  cost.peak_buffer_bytes = std::max(cost.peak_buffer_bytes, other.cost.peak_buffer_bytes);
  if (std::pair(other.cost.cycles, -core) > std::pair(cost.cycles, -slowest_core)) {
    slowest_core = core;
    cost.cycles = other.cost.cycles;
    cost.busy_cycles = other.cost.busy_cycles;
  }
  timeline_events.insert(timeline_events.end(), other.timeline_events.begin(),
                         other.timeline_events.end());
}

void CostCounter::print() const {
  std::ostringstream lines;
  lines << "bytes copied: " << cost.bytes_in << " in, " << cost.bytes_out << " out\n"
        << "peak buffer use: " << cost.peak_buffer_bytes << " bytes\ninstructions:";
  for (const auto& [name, count] : cost.instructions) lines << ' ' << name << '=' << count;
  lines << "\nmodelled cycles of the slowest core: " << cost.cycles << ", busy:";
  for (int pipe = 0; pipe < kPipeCount; ++pipe) {
    lines << ' ' << static_cast<Pipe>(pipe) << '=' << cost.busy_cycles[pipe];
  }
  std::fprintf(stderr, "%s (peak vector rates; the copy rate is an assumption)\n",
               lines.str().c_str());
}

void CostCounter::write_timeline(std::ostream& file) {
  std::ranges::stable_sort(timeline_events, {}, &TimelineEvent::core);
  file << std::fixed << std::setprecision(3) << R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator = "\n";
  const auto begin_event = [&](int core, Pipe pipe) -> std::ostream& {
    // Perfetto reserves id 0 for the idle task, and requires thread ids unique across processes.
    return file << std::exchange(separator, ",\n") << R"({"pid":)" << (core + 1) * 10
                << R"(,"tid":)" << (core + 1) * 10 + static_cast<int>(pipe) + 1;
  };
  int last_named_core = -1;
  for (const auto& [core, call_site, start, cycles] : timeline_events) {
    if (std::exchange(last_named_core, core) != core) {
      begin_event(core, Pipe::s) << R"(,"ph":"M","name":"process_name","args":{"name":"core )"
                                 << core << "\"}}";
      for (const Pipe pipe : {Pipe::s, Pipe::v, Pipe::mte2, Pipe::mte3}) {
        begin_event(core, pipe) << R"(,"ph":"M","name":"thread_name","args":{"name":")" << pipe
                                << "\"}}";
      }
    }
    begin_event(core, call_site.pipe)
        << R"(,"ph":"X","name":")" << call_site.call.name << R"(","ts":)" << start / 1e3
        << R"(,"dur":)" << cycles / 1e3 << R"(,"args":{"site":)"
        << std::quoted(concat(call_site.call.location)) << "}}";
  }
  file << "\n]}\n";
}

}  // namespace tilewise::sim
