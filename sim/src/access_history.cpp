#include "access_history.h"

namespace tilewise::sim {
namespace {

constexpr int to_slot(AccessKind kind) { return static_cast<int>(kind); }

bool kinds_conflict_within_core(AccessKind a, AccessKind b) {
  return a != AccessKind::cache_line && b != AccessKind::cache_line &&
         (a != b || a == AccessKind::write);
}

}  // namespace

inline std::optional<AccessHistory::Race> AccessHistory::find_race_in_interval(
    IntervalMap::iterator interval, Range range, AccessKind kind, Pipe pipe) {
  const int slot_count = kind == AccessKind::read ? to_slot(AccessKind::cache_line)
                                                  : std::tuple_size_v<IntervalRecords>;
  for (int slot = 0; slot < slot_count; ++slot) {
    const auto [call_site, sequence_number] = interval->second[slot];
    if (call_site == nullptr || sequence_number == pipes_.get_sequence_number() ||
        !kinds_conflict_within_core(kind, to_access_kind(slot)))
      continue;
    const Pipe earlier_pipe = call_site->pipe;
    if (earlier_pipe == Pipe::s && (auto_sync_ || pipe == Pipe::s)) continue;
    if (earlier_pipe == Pipe::v && pipe == Pipe::v && auto_sync_) continue;
    if (pipes_.has_finished(earlier_pipe, sequence_number, pipe)) continue;
    if (pipe == Pipe::s && auto_sync_) {
      pipes_.synchronize({earlier_pipe, pipe});
      continue;
    }
    return Race{range.intersect({interval->first, std::next(interval)->first}), call_site,
                to_access_kind(slot)};
  }
  return {};
}

std::optional<AccessHistory::Race> AccessHistory::find_race(Range range, AccessKind kind,
                                                            Pipe pipe) {
  for (auto interval = --intervals_.upper_bound(range.begin); interval->first < range.end;
       ++interval) {
    if (auto race = find_race_in_interval(interval, range, kind, pipe)) return race;
  }
  return {};
}

std::optional<AccessHistory::Race> AccessHistory::record(Range range, AccessKind kind,
                                                         const CallSite* call_site) {
  if (intervals_.size() > compaction_threshold_) compact();
  auto next = intervals_.upper_bound(range.begin);
  auto interval = std::prev(next);
  if (interval->first < range.begin)
    interval = intervals_.emplace_hint(next, range.begin, interval->second);
  const int slot =
      kind == AccessKind::read ? kFirstReadSlot + static_cast<int>(call_site->pipe) : to_slot(kind);
  for (const IntervalRecords* previous = nullptr;; interval = next++) {
    if (next->first > range.end) next = intervals_.emplace_hint(next, range.end, interval->second);
    if (auto race = find_race_in_interval(interval, range, kind, call_site->pipe)) return race;
    IntervalRecords& records = interval->second;
    // Ordering is transitive, so this write supersedes the earlier accesses.
    if (kind == AccessKind::write) {
      records[to_slot(AccessKind::atomic)] = {};
      std::fill(records.begin() + kFirstReadSlot, records.end(), AccessRecord());
    }
    records[slot] = {call_site, pipes_.get_sequence_number()};
    if (previous != nullptr && *previous == records) {
      intervals_.erase(interval);
    } else {
      previous = &records;
    }
    if (next->first == range.end) return {};
  }
}

/// Merges adjacent intervals that no flag can distinguish any more, so that a loop leaves only one.
void AccessHistory::compact() {
  std::array<std::vector<std::uint64_t>, kPipeCount> sync_points;
  for (int pipe = 0; pipe < kPipeCount; ++pipe)
    sync_points[pipe] = pipes_.get_sync_points(static_cast<Pipe>(pipe));
  const auto are_equivalent = [&](const AccessRecord& a, const AccessRecord& b) {
    if (a.call_site != b.call_site || a.call_site == nullptr) return a.call_site == b.call_site;
    if (a.sequence_number == pipes_.get_sequence_number() ||
        b.sequence_number == pipes_.get_sequence_number())
      return a.sequence_number == b.sequence_number;
    const auto& sequence_numbers = sync_points[static_cast<int>(a.call_site->pipe)];
    return std::ranges::lower_bound(sequence_numbers, a.sequence_number) ==
           std::ranges::lower_bound(sequence_numbers, b.sequence_number);
  };
  const auto last = std::prev(intervals_.end());
  for (auto interval = intervals_.begin(), next = std::next(interval); next != last;) {
    if (std::ranges::equal(interval->second, next->second, are_equivalent)) {
      next = intervals_.erase(next);
    } else {
      interval = next++;
    }
  }
  compaction_threshold_ = std::max(compaction_threshold_, 2 * intervals_.size());
}

AccessHistory::AccessRecord AccessHistory::get_last_write(std::uint64_t address) const {
  return std::prev(intervals_.upper_bound(address))->second[to_slot(AccessKind::write)];
}

void AccessHistory::export_accesses(std::vector<MemoryAccess>& accesses, int core) {
  for (int slot = 0; slot < int{std::tuple_size_v<IntervalRecords>}; ++slot) {
    const CallSite* previous = nullptr;
    for (auto interval = intervals_.begin(), next = std::next(interval); next != intervals_.end();
         interval = next++) {
      const CallSite* const call_site = interval->second[slot].call_site;
      if (call_site != nullptr && call_site == previous) {
        accesses.back().range.end = next->first;
      } else if (call_site != nullptr) {
        accesses.push_back(
            {{interval->first, next->first}, to_access_kind(slot), core, call_site->call});
      }
      previous = call_site;
    }
  }
  clear();
}

}  // namespace tilewise::sim
