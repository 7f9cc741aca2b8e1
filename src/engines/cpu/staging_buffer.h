// Scratch memory into which scattered elements are gathered for a kernel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tilewise/formula.h"

namespace tilewise::cpu {

/// One buffer for each operand, on the stack. Up to 32 of them fit the first-level cache.
class StagingBuffer {
 public:
  static constexpr std::int64_t kMinCapacity = 256;

  /// Elements in each buffer.
  static constexpr std::int64_t get_capacity(int operands) {
    return std::max(kCachedElements / operands / 64 * 64, kMinCapacity);
  }

  explicit StagingBuffer(int operands)
      : pitch_(get_capacity(operands) * std::int64_t{sizeof(float)}) {}

  std::byte* get_data(int operand) { return memory_ + operand * pitch_; }

 private:
  static constexpr std::int64_t kCachedElements = (32 << 10) / sizeof(float);

  alignas(64) std::byte memory_[kMaxOperands * kMinCapacity * sizeof(float)];
  std::int64_t pitch_;
};

}  // namespace tilewise::cpu
