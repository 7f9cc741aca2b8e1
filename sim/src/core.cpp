#include "core.h"

#include <cstring>
#include <utility>

#include "scheduler.h"

namespace tilewise::sim {
namespace {

// This many consecutive reads of one address with no write are treated as a polling loop.
constexpr std::int64_t kMaxPollCount = 1 << 22;
constexpr std::size_t kMaxPendingReferences = 8;

std::string describe_race_fix(Event event) {
  if (event.from == event.to) return concat("PipeBarrier<PIPE_", event.from, ">()");
  const bool has_queue = event == Event{Pipe::mte2, Pipe::v} || event == Event{Pipe::v, Pipe::mte3};
  return concat("SetFlag<HardEvent::", event, ">(id) and WaitFlag<HardEvent::", event, ">(id)",
                has_queue ? ", or EnQue and DeQue," : "");
}

}  // namespace

Core::Core(const LaunchContext& launch_context, int core_index)
    : CoreContext{core_index, {"the kernel", launch_context.grid.location}, {}},
      launch(launch_context),
      started_core_count(static_cast<int>(launch_context.grid.blocks) *
                         launch_context.grid.cores_per_block),
      local_memory(launch_context.options.chip.buffer_bytes),
      buffers(launch_context.options.chip, pipes, local_memory),
      cache(launch_context.memory),
      local_history_(pipes, launch_context.options.auto_sync),
      global_history_(pipes, launch_context.options.auto_sync) {
  current_core = this;
}

void Core::issue(Pipe pipe) {
  if (pipe != Pipe::s && !pending_references_.empty()) resolve_references();
  const CallSiteKey key{call.name, call.location.file, call.location.line, pipe};
  CallSiteCounter& call_counter =
      call_counters_.try_emplace(key, CallSiteCounter{{call, pipe}}).first->second;
  ++call_counter.count;
  call_site_ = &call_counter;
  pipes.issue(pipe);
  ++cost_counter.cost.busy_cycles[static_cast<int>(Pipe::s)];
}

void Core::add_cycles(std::int64_t cycles) {
  const std::int64_t start = pipes.advance_time(call_site_->pipe, cycles);
  cost_counter.cost.busy_cycles[static_cast<int>(call_site_->pipe)] += cycles;
  if (!launch.options.timeline.empty())
    cost_counter.timeline_events.push_back({index, *call_site_, start, cycles});
}

void Core::check_tensor(const LocalView& tensor, const char* role, std::int64_t bytes,
                        int alignment) const {
  buffers.check_usable(tensor, role);
  if ((tensor.address & (alignment - 1)) != 0) {
    fail(Rule::alignment, "needs its ", role, " on a ", alignment,
         "-byte boundary, but it starts at ",
         buffers.describe(Range::from_size(tensor.address, 1)));
  }
  if (bytes > tensor.bytes) {
    fail(Rule::bounds, "needs ", bytes, " bytes of its ", role, ", which has ", tensor.bytes, ": ",
         buffers.describe(Range::from_size(tensor.address, tensor.bytes)));
  }
}

void Core::report_race(const AccessHistory::Race& race, AccessKind kind,
                       const std::string& bytes) const {
  fail(Rule::race, "on pipe ", call_site_->pipe, kind == AccessKind::read ? " reads " : " writes ",
       bytes, "\n  while ", race.call_site->call, " on pipe ", race.call_site->pipe,
       " may still be ", race.kind == AccessKind::read ? "reading" : "writing", " them.\n  Put ",
       describe_race_fix({race.call_site->pipe, call_site_->pipe}), " between the two.");
}

void Core::access_local(Range range, AccessKind kind) {
  if (range.size() == 0) return;
  const Pipe pipe = call_site_->pipe;
  if (kind != AccessKind::read && pipe != Pipe::mte2) poll_count_ = 0;
  // With auto-sync nothing can race with an earlier scalar access.
  const auto race = pipe == Pipe::s && launch.options.auto_sync
                        ? local_history_.find_race(range, kind, pipe)
                        : local_history_.record(range, kind, call_site_);
  if (race) report_race(*race, kind, buffers.describe(race->range));
}

Range Core::access_tensor(const LocalView& tensor, const char* role, std::int64_t bytes,
                          AccessKind kind) {
  check_tensor(tensor, role, bytes);
  const Range range = Range::from_size(tensor.address, bytes);
  access_local(range, kind);
  return range;
}

void Core::check_defined(Range range, const char* verb) const {
  Range undefined_range = Range::from_size(local_memory.find_first_undefined(range), 1);
  if (undefined_range.begin == range.end) return;
  while (undefined_range.end < range.end &&
         !local_memory.is_defined(Range::from_size(undefined_range.end, 1)))
    ++undefined_range.end;
  const Buffer* const buffer = buffers.find_by_address(undefined_range.begin);
  const AccessHistory::AccessRecord writer = local_history_.get_last_write(undefined_range.begin);
  const bool is_queued = buffer != nullptr && buffer->queue != detail::kNoHandle;
  std::string cause = "Nothing has written them";
  if (writer.sequence_number > (is_queued ? buffer->alloc_sequence_number : 0)) {
    cause = concat(
        writer.call_site->call, " left them undefined, ",
        writer.call_site->pipe == Pipe::mte2 ? "as padding" : "from undefined input or as scratch");
  } else if (is_queued) {
    cause += concat(" since AllocTensor at ", buffer->alloc_location);
  }
  fail(Rule::undefined, verb, ' ', buffers.describe(undefined_range), ", which are undefined. ",
       cause);
}

void Core::check_polling(Range range, AccessKind kind) {
  if (kind != AccessKind::read || std::exchange(last_read_address_, range.begin) != range.begin)
    poll_count_ = 0;
  if (++poll_count_ > kMaxPollCount) {
    fail(Rule::hang, "has read ", launch.memory.describe(range), ' ', kMaxPollCount,
         " times with no write in between. Use SyncAll to wait for another core");
  }
}

std::byte* Core::access_global(Range range, AccessKind kind) {
  const bool is_write = kind != AccessKind::read;
  const Range region = launch.memory.check_access(range, is_write);
  check_polling(range, kind);
  if (call_site_->pipe == Pipe::s) {
    const Range lines = cache.record_scalar_access(range, region, is_write);
    if (is_write) global_history_.record(lines, AccessKind::cache_line, call_site_);
  } else {
    cache.record_uncached_access(range, is_write, call);
  }
  const auto race = global_history_.record(range, kind, call_site_);
  if (race) report_race(*race, kind, launch.memory.describe(race->range));
  return to_host_pointer(range.begin);
}

void Core::track_reference(Range range) {
  launch.memory.check_access(range, false);
  const auto* const bytes = reinterpret_cast<const char*>(to_host_pointer(range.begin));
  pending_references_.push_back({range, call.location, std::string(bytes, range.size())});
  resolve_references(kMaxPendingReferences);
}

void Core::resolve_references(std::size_t keep_count) {
  const Call current_call = call;
  for (; pending_references_.size() > keep_count; pending_references_.pop_front()) {
    const auto& [range, location, original_bytes] = pending_references_.front();
    call = {"operator()", location};
    issue(Pipe::s);
    const bool is_unchanged =
        std::memcmp(original_bytes.data(), to_host_pointer(range.begin), range.size()) == 0;
    access_global(range, is_unchanged ? AccessKind::read : AccessKind::write);
  }
  call = current_call;
}

std::vector<MemoryAccess> Core::end_phase() {
  resolve_references();
  pipes.drain_all();
  std::vector<MemoryAccess> accesses;
  global_history_.export_accesses(accesses, index);
  return accesses;
}

void Core::finish() {
  buffers.check_leaks();
  buffers.reset();
  pipes.check_flags_cleared();
  const auto warn = [&](Call enabling_call, const char* mode, const char* fix) {
    launch.scheduler.warn(concat(enabling_call.location, ": warning: ", enabling_call.name,
                                 " leaves ", mode, " enabled for the next kernel. End with ", fix));
  };
  if (modes.counter_mode_call) warn(*modes.counter_mode_call, "counter mode", "SetMaskNorm");
  if (modes.atomic != detail::AtomicOp::none)
    warn(modes.atomic_mode_call, "atomic copies", "SetAtomicNone");

  for (const auto& [key, call_counter] : call_counters_)
    cost_counter.cost.instructions[call_counter.call.name] += call_counter.count;
  cost_counter.cost.peak_buffer_bytes =
      std::max(cost_counter.cost.peak_buffer_bytes, buffers.get_peak_bytes());
  cost_counter.cost.cycles = pipes.get_end_time();
}

}  // namespace tilewise::sim
