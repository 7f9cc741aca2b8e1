// Accumulates the cost and timeline of a launch.
#pragma once

#include "access_history.h"

namespace tilewise::sim {

/// One instruction on the timeline.
struct TimelineEvent {
  int core;
  CallSite call_site;
  std::int64_t start;
  std::int64_t cycles;
};

struct CostCounter {
  Cost cost;
  std::vector<TimelineEvent> timeline_events;
  int slowest_core = 0;

  /// The result is independent of the order of calls.
  void add_core(int core, const CostCounter& other);

  void print() const;
  /// In Chrome's trace format, with a cycle shown as a nanosecond.
  void write_timeline(std::ostream& file);
};

}  // namespace tilewise::sim
