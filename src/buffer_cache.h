// The CPU memory of results. Freed buffers are reused, because the page faults of new memory take
// longer than most operators.
#pragma once

#include <cstddef>

namespace tilewise::detail {

struct Buffer {
  void* allocation;
  std::size_t capacity;

  /// Within the allocation, and aligned to a cache line or to a huge page.
  void* get_data() const;
};

/// Throws std::bad_alloc.
Buffer acquire_buffer(std::size_t bytes);

void release_buffer(const Buffer& buffer) noexcept;

}  // namespace tilewise::detail
