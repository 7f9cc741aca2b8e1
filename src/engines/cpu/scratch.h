// Scratch memory that a thread keeps between calls.
#pragma once

#include <cstddef>
#include <vector>

#include "thread_instance.h"

namespace tilewise::cpu {

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

/// This thread's scratch memory for Tag, which is valid until its next request for that Tag.
template <class Tag>
std::byte* get_scratch(std::size_t bytes) {
  auto& lines = detail::ThreadInstance<std::vector<CacheLine>, Tag>::get();
  const std::size_t line_count = bytes / sizeof(CacheLine) + 1;
  if (lines.size() < line_count) lines = std::vector<CacheLine>(line_count);
  return reinterpret_cast<std::byte*>(lines.data());
}

}  // namespace tilewise::cpu
