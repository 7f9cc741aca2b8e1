// Elementwise calls that share the threads, or kernel launches.
#pragma once

#include <vector>

#include "call/call.h"
#include "engines/cuda/engine.h"

namespace tilewise::detail {

/// Every call must have been checked. No call's input may be written by another, unless that call
/// writes it too, as with tied parameters.
class Batch {
 public:
  /// Writes nothing. Throws IndexError if an index on a GPU is out of range.
  explicit Batch(std::span<const OperatorCall> calls);

  void run() const;

 private:
  std::vector<OperatorCall> dense_on_cpu_;
  std::vector<OperatorCall> dense_on_gpu_;
  std::vector<OperatorCall> sparse_on_cpu_;
  std::vector<OperatorCall> sparse_on_gpu_;
  cuda::SparsePlan gpu_plan_;
};

}  // namespace tilewise::detail
