#include "pipe_synchronizer.h"

#include <bit>

namespace tilewise::sim {

std::int64_t PipeSynchronizer::get_end_time() const {
  VectorClock merged;
  for (const VectorClock& clock : clocks_) merged.merge(clock);
  return merged.time;
}

std::vector<std::uint64_t> PipeSynchronizer::get_sync_points(Pipe pipe) const {
  std::vector<std::uint64_t> sequence_numbers;
  sequence_numbers.reserve(kPipeCount);
  for (const VectorClock& clock : clocks_)
    sequence_numbers.push_back(clock.finished[static_cast<int>(pipe)]);
  for (const Flag& flag : flags_) {
    if (flag.is_set) sequence_numbers.push_back(flag.clock.finished[static_cast<int>(pipe)]);
  }
  std::sort(sequence_numbers.begin(), sequence_numbers.end());
  return sequence_numbers;
}

PipeSynchronizer::VectorClock PipeSynchronizer::get_drained_clock(Pipe pipe) {
  VectorClock drained = get_clock(pipe);
  drained.merge(get_clock(Pipe::s));
  drained.finished[static_cast<int>(pipe)] = sequence_number_;
  return drained;
}

void PipeSynchronizer::drain_all() {
  VectorClock drained{{}, get_end_time()};
  drained.finished.fill(sequence_number_);
  clocks_.fill(drained);
}

PipeSynchronizer::Flag& PipeSynchronizer::get_flag(Event event, int id) {
  check_range("the event id", id, 0, kEventIdCount - 1);
  return flags_[event.get_index() * kEventIdCount + id];
}

void PipeSynchronizer::set_flag(Event event, int id) {
  if (event.from == event.to) return synchronize(event);
  Flag& flag = get_flag(event, id);
  if (flag.is_set) {
    fail(Rule::flag, "sets ", event, " id ", id, ", which is still set by ", flag.set_call,
         ". Queues use these ids too: FetchEventID returns a free one");
  }
  flag = {true, current_core->call, get_drained_clock(event.from)};
}

void PipeSynchronizer::wait_flag(Event event, int id) {
  if (event.from == event.to) return;
  Flag& flag = get_flag(event, id);
  if (!flag.is_set) fail(Rule::hang, "waits for ", event, " id ", id, ", which is not set");
  get_clock(event.to).merge(flag.clock);
  flag.is_set = false;
}

void PipeSynchronizer::check_flags_cleared() const {
  for (int i = 0; i < std::ssize(flags_); ++i) {
    if (!flags_[i].is_set) continue;
    current_core->call = flags_[i].set_call;
    fail(Rule::flag, "sets ", Event::from_index(i / kEventIdCount), " id ", i % kEventIdCount,
         ", and nothing waits for it, so it would corrupt the next kernel");
  }
}

int PipeSynchronizer::find_free_id(Event event) const {
  const int id = std::countr_one(reserved_ids_[event.get_index()]);
  if (id == kEventIdCount) {
    fail(Rule::budget, "needs another ", event, " event id, but the limit is ", kEventIdCount,
         ". Each queued or freed buffer holds one, so use at most ", kEventIdCount,
         " buffers in each direction, or FreeAllEvent");
  }
  return id;
}

int PipeSynchronizer::reserve_id(Event event) {
  const int id = find_free_id(event);
  reserved_ids_[event.get_index()] |= 1 << id;
  return id;
}

void PipeSynchronizer::release_id(Event event, int id) {
  check_range("the event id", id, 0, kEventIdCount - 1);
  std::uint8_t& ids = reserved_ids_[event.get_index()];
  if ((ids >> id & 1) == 0)
    fail(Rule::flag, "releases ", event, " id ", id, ", which is not allocated");
  ids ^= 1 << id;
}

}  // namespace tilewise::sim
