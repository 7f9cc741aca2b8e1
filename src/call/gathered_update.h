// A sparse update that is not one elementwise kernel. Its plan runs on dense copies of the rows.
#pragma once

#include "call/scratch_allocator.h"
#include "call/update.h"

namespace tilewise::detail {

class GatheredUpdate {
 public:
  /// Sums the gradient's repeated rows, and writes no operand. On a GPU, it checks the indices.
  explicit GatheredUpdate(const Update& update);

  void run();

 private:
  /// The first rows of a contiguous tensor, one for each distinct index.
  TensorView trim(const TensorView& tensor) const;

  const Update& update_;
  std::pmr::monotonic_buffer_resource memory_;
  ScratchAllocator allocator_;
  TensorView sums_;
  TensorView rows_;
  std::int64_t distinct_count_;
};

}  // namespace tilewise::detail
