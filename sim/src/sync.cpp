// Flags and barriers.
#include "scheduler.h"

namespace tilewise::sim {
namespace {

Pipe to_pipe(pipe_t pipe) {
  if (pipe == PIPE_S) return Pipe::s;
  if (pipe == PIPE_V) return Pipe::v;
  if (pipe == PIPE_MTE2) return Pipe::mte2;
  if (pipe == PIPE_MTE3) return Pipe::mte3;
  fail(Rule::parameter, "is given a pipe that a vector core does not have");
}

void sync_cores(Core& core, int core_count) {
  const Chip& chip = core.launch.options.chip;
  if (core.started_core_count > chip.cores) {
    fail(Rule::hang, "needs all ", core.started_core_count, " cores to run at once, but the ",
         chip.name, " has ", chip.cores);
  }
  core.launch.scheduler.wait_at_barrier(core, core_count);
}

}  // namespace

void detail::set_flag(AscendC::HardEvent event, int id, SourceLocation location) {
  issue(Pipe::s, "SetFlag", location).pipes.set_flag(Event::from_hard_event(event), id);
}

void detail::wait_flag(AscendC::HardEvent event, int id, SourceLocation location) {
  issue(Pipe::s, "WaitFlag", location).pipes.wait_flag(Event::from_hard_event(event), id);
}

}  // namespace tilewise::sim

using namespace tilewise::sim;

void set_flag(pipe_t source, pipe_t destination, int id, SourceLocation location) {
  issue(Pipe::s, "set_flag", location).pipes.set_flag({to_pipe(source), to_pipe(destination)}, id);
}

void wait_flag(pipe_t source, pipe_t destination, int id, SourceLocation location) {
  issue(Pipe::s, "wait_flag", location)
      .pipes.wait_flag({to_pipe(source), to_pipe(destination)}, id);
}

void pipe_barrier(pipe_t pipe, SourceLocation location) {
  Core& core = issue(Pipe::s, "PipeBarrier", location);
  if (pipe == PIPE_ALL) return core.pipes.drain_all();
  if (pipe == PIPE_S) fail(Rule::parameter, "does not take PIPE_S");
  core.pipes.synchronize({to_pipe(pipe), to_pipe(pipe)});
}

void AscendC::SyncAll(SourceLocation location) {
  Core& core = issue(Pipe::s, "SyncAll", location);
  sync_cores(core, core.started_core_count);
}

void AscendC::SyncAll(const GlobalTensor<std::int32_t>& gmWorkspace,
                      const LocalTensor<std::int32_t>& ubWorkspace, std::int32_t usedCores,
                      SourceLocation location) {
  Core& core = issue(Pipe::s, "SyncAll", location);
  check_range("usedCores", usedCores, 0, core.started_core_count);
  const int core_count = usedCores > 0 ? usedCores : core.started_core_count;
  const Range counters = Range::from_size(gmWorkspace.get_view().address, core_count * kBlockBytes);
  core.launch.memory.check_access(counters, true);
  core.check_tensor(ubWorkspace.get_view(), "workspace", core_count * kBlockBytes);
  core.local_memory.set_defined(
      Range::from_size(ubWorkspace.get_view().address, core_count * kBlockBytes), false);
  sync_cores(core, core_count);
  if (std::any_of(to_host_pointer(counters.begin), to_host_pointer(counters.end),
                  [](std::byte value) { return value != std::byte{}; })) {
    fail(Rule::parameter, "needs ", core.launch.memory.describe(counters), " to be zero");
  }
}
