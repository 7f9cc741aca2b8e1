// Which nodes of a pass each stage evaluates.
#pragma once

#include <vector>

#include "engines/cpu/source.h"
#include "program/pass.h"

namespace tilewise::cpu {

struct ScheduledStage {
  std::vector<ir::NodeId> inputs;      // Loads, and values of earlier stages.
  std::vector<ir::NodeId> nodes;       // What its kernel evaluates, in order, stores included.
  std::vector<ir::NodeId> reductions;  // Row reductions, and stores of reduce_sum and reduce_max.
};

struct ScheduledNode {
  bool is_per_row = false;  // Whether it is constant along each row, and is not a scalar.
  int first_stage = -1;     // The first stage that evaluates it.
  int last_reader = -1;     // The last stage that reads it from memory.
};

/// Even stages evaluate per-row values, and odd ones elements. Any stage may be empty.
struct Schedule {
  std::vector<ScheduledStage> stages;
  std::vector<ScheduledNode> nodes;
  std::vector<ir::NodeId> row_stores;  // Stores to operands that lack the last axis.
};

Schedule schedule_pass(const ir::Pass& pass, OperandSet row_inputs);

enum class ReductionKind { sum, sum_of_squares, max };

struct Reduction {
  ReductionKind kind;
  ir::NodeId source;
};

/// For an entry in ScheduledStage::reductions.
Reduction get_reduction(const ir::Program& program, ir::NodeId id);

}  // namespace tilewise::cpu
