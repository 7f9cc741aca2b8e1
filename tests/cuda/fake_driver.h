// What a test can see and set in the fake libcuda.so.1.
#pragma once

#include <climits>
#include <cstddef>
#include <functional>
#include <vector>

/// The fake's stream. Its work runs only once something waits for it, so a missing wait gives stale
/// data. Work on the null stream runs at once.
struct CUstream_st {
  int device_id = 0;
  bool is_capturing = false;
  bool is_capture_invalidated = false;
  std::vector<std::function<void()>> work{};
  std::size_t finished_count = 0;

  void run_until(std::size_t count) {
    while (finished_count < count) work[finished_count++]();
  }
  void synchronize() { run_until(work.size()); }
};

namespace tilewise::testing {

inline constexpr int kFakeArchitectures[] = {90, 90, 70};  // One for each device.

struct FakeDriverState {
  int launch_count = 0;
  int synchronization_count = 0;
  int allocation_count = 0;            // Those not yet freed.
  int unmapping_allocation_count = 0;  // From a pool that releases memory at a synchronization.
  int last_launch_device_id = -1;
  int last_free_device_id = -1;
  unsigned used_device_mask = 0;  // Those whose context has been retained or made current.

  int initialization_result = 0;
  int sticky_error = 0;
  CUstream_st* capturing_stream = nullptr;  // In global mode, as PyTorch captures.
  unsigned max_block_count = UINT_MAX;      // Only this many of a grid's last blocks run.
};

}  // namespace tilewise::testing
