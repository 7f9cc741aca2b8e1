// Where a call gets its scratch memory, and a sparse call its sort.
#pragma once

#include <memory>

#include "tilewise/runtime.h"
#include "tilewise/tensor_view.h"

namespace tilewise::cuda {

/// In device memory.
struct SortedKeys {
  const std::byte* keys;
  const std::byte* positions;  // An int64 for each key: where it was before the sort.
};

/// Serves one call, on that call's device and in the order of its stream. Python's is the array
/// library's own allocator and sort. Memory lasts until the workspace is destroyed.
class Workspace {
 public:
  virtual ~Workspace() = default;

  virtual std::byte* allocate(DType dtype, std::int64_t count) = 0;

  /// A stable sort of a whole allocation of int32 or int64, whose values are in [0, `limit`).
  virtual SortedKeys sort(const TensorView& keys, std::int64_t limit) = 0;
};

/// For a C++ caller: a memory pool of Tilewise's own, and the CPU engine's sort on the host.
std::unique_ptr<Workspace> make_default_workspace(int device_id, Stream stream);

}  // namespace tilewise::cuda
