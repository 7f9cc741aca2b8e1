// Temporary tensors on the device of a call.
#pragma once

#include <memory_resource>

#include "call/checks.h"
#include "engines/cuda/workspace.h"

namespace tilewise::detail {

/// The memory lasts as long as this, `host_memory` and `workspace` all do.
class ScratchAllocator {
 public:
  /// A null `workspace` is the default one.
  ScratchAllocator(const char* function, const TensorView& lead, Stream stream,
                   cuda::Workspace* workspace, std::pmr::memory_resource& host_memory)
      : function_(function),
        lead_(lead),
        stream_(stream),
        workspace_(workspace),
        host_memory_(host_memory) {}

  TensorView allocate(DType dtype, Dims shape) {
    const TensorView model = make_view_beside(lead_, nullptr, dtype, shape);
    check_extents(function_, "a temporary result", model);
    const std::int64_t count = std::max<std::int64_t>(model.size(), 1);
    void* const data = is_on_gpu(lead_) ? get_workspace().allocate(dtype, count)
                                        : host_memory_.allocate(count * size_of(dtype), 64);
    return make_view_beside(lead_, data, dtype, shape);
  }

 private:
  cuda::Workspace& get_workspace() {
    if (workspace_ == nullptr) {
      default_workspace_ = cuda::make_default_workspace(lead_.device_id(), stream_);
      workspace_ = default_workspace_.get();
    }
    return *workspace_;
  }

  const char* function_;
  const TensorView& lead_;
  Stream stream_;
  cuda::Workspace* workspace_;
  std::pmr::memory_resource& host_memory_;
  std::unique_ptr<cuda::Workspace> default_workspace_;
};

}  // namespace tilewise::detail
