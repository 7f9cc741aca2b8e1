// Tracks the happens-before order between a core's four pipes.
//
// The simulator executes instructions sequentially. Each has a sequence number, and each pipe has a
// vector clock: the last instruction of every pipe that is guaranteed to finish before its next one
// starts. Flags and barriers merge clocks, so ordering is transitive. The clocks also hold the cost
// model's time.
#pragma once

#include <algorithm>

#include "report.h"
#include "tilewise/sim/sync.h"

namespace tilewise::sim {

inline constexpr int kEventIdCount = 8;

struct Event {
  Pipe from;
  Pipe to;

  static Event from_hard_event(AscendC::HardEvent event) {
    return from_index(static_cast<int>(event));
  }
  static Event from_index(int index) {
    return {static_cast<Pipe>(index / kPipeCount), static_cast<Pipe>(index % kPipeCount)};
  }
  int get_index() const { return static_cast<int>(from) * kPipeCount + static_cast<int>(to); }
  Event get_reverse() const { return {to, from}; }
  bool operator==(const Event&) const = default;
};

inline std::ostream& operator<<(std::ostream& stream, Event event) {
  return stream << event.from << '_' << event.to;
}

class PipeSynchronizer {
 public:
  /// The scalar pipe issues every instruction, so `pipe` inherits the scalar pipe's clock.
  void issue(Pipe pipe) {
    ++sequence_number_;
    ++get_clock(Pipe::s).time;
    get_clock(pipe).merge(get_clock(Pipe::s));
  }
  std::uint64_t get_sequence_number() const { return sequence_number_; }

  /// Advances the pipe's time by `cycles`, and returns its previous time.
  std::int64_t advance_time(Pipe pipe, std::int64_t cycles) {
    return (get_clock(pipe).time += cycles) - cycles;
  }
  std::int64_t get_end_time() const;

  bool has_finished(Pipe earlier, std::uint64_t sequence_number, Pipe later) const {
    return clocks_[static_cast<int>(later)].finished[static_cast<int>(earlier)] >= sequence_number;
  }
  /// The sorted sequence numbers at which has_finished can change for the pipe's issued
  /// instructions.
  std::vector<std::uint64_t> get_sync_points(Pipe pipe) const;

  void synchronize(Event event) { get_clock(event.to).merge(get_drained_clock(event.from)); }
  void drain_all();

  void set_flag(Event event, int id);
  void wait_flag(Event event, int id);
  void check_flags_cleared() const;

  int find_free_id(Event event) const;
  int reserve_id(Event event);
  void release_id(Event event, int id);
  void release_all_ids() { reserved_ids_ = {}; }

 private:
  struct VectorClock {
    std::array<std::uint64_t, kPipeCount> finished{};
    std::int64_t time = 0;

    void merge(const VectorClock& other) {
      for (int i = 0; i < kPipeCount; ++i) finished[i] = std::max(finished[i], other.finished[i]);
      time = std::max(time, other.time);
    }
  };

  struct Flag {
    bool is_set = false;
    Call set_call{};
    VectorClock clock;
  };

  VectorClock& get_clock(Pipe pipe) { return clocks_[static_cast<int>(pipe)]; }
  VectorClock get_drained_clock(Pipe pipe);
  Flag& get_flag(Event event, int id);

  std::uint64_t sequence_number_ = 0;
  std::array<VectorClock, kPipeCount> clocks_;
  std::array<Flag, kPipeCount * kPipeCount * kEventIdCount> flags_;
  std::array<std::uint8_t, kPipeCount * kPipeCount> reserved_ids_{};
};

}  // namespace tilewise::sim
