// Splitting a Program at its row reductions.
#pragma once

#include <vector>

#include "program/program.h"

namespace tilewise::cuda {

/// A stage is the row reductions that depend only on those of earlier stages.
class RowStages {
 public:
  struct Reduction {
    ir::NodeId node;
    int stage;
  };

  explicit RowStages(const ir::Program& program);

  int get_stage_count() const { return reductions_.empty() ? 0 : reductions_.back().stage + 1; }
  int get_reduction_count() const { return static_cast<int>(reductions_.size()); }

  /// The index of the first reduction of `stage` or a later one.
  int find_first_reduction(int stage) const;

  bool is_max(int reduction) const;

  /// The elementwise Program that computes a stage's terms, or the outputs if `stage` is the stage
  /// count. Each reduction is one more operand, to which its stage stores a term, and from which
  /// later stages load the result.
  ir::Program extract_program(int stage) const;

 private:
  const ir::Program& program_;
  std::vector<Reduction> reductions_;  // In order of stage.
};

}  // namespace tilewise::cuda
