// A core's unified buffer, with shadow memory that tracks which bits are defined.
#pragma once

#include <memory>

#include "report.h"

namespace tilewise::sim {

inline constexpr int kBlockBytes = 32;
inline constexpr int kRepeatBytes = 256;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

class LocalMemory {
 public:
  /// SIMD loads may read this many bytes past the end.
  static constexpr int kPaddingBytes = 64;

  /// The initial contents are undefined, deterministic pseudorandom bytes.
  explicit LocalMemory(std::int64_t bytes);

  std::byte* get_pointer(std::uint64_t address) {
    return reinterpret_cast<std::byte*>(data_.get()) + address;
  }

  void set_defined(Range range, bool defined);
  /// The first byte that has an undefined bit, or range.end.
  std::uint64_t find_first_undefined(Range range) const;
  bool is_defined(Range range) const { return find_first_undefined(range) == range.end; }

  /// Moves bytes with their definedness.
  void move_bytes(std::uint64_t dst, std::uint64_t src, std::uint64_t bytes);

  // These access one lane of 1 to 64 bits. A set bit means undefined. Tracking is per bit because
  // Compare packs defined and undefined lanes into one byte.
  std::uint64_t get_undefined_bits(std::uint64_t bit_address, int bit_count) const;
  void set_undefined_bits(std::uint64_t bit_address, int bit_count, std::uint64_t undefined);

 private:
  // kDefined and kUndefined equal the shadow bytes of a block in that state.
  enum BlockState : std::uint8_t { kDefined = 0, kUndefined = 0xff, kMixed = 1 };

  // Aligned storage keeps the host's SIMD accesses from crossing its cache lines.
  struct alignas(64) HostCacheLine {
    std::byte bytes[64];
  };

  std::uint8_t* expand_shadow(std::uint64_t address);
  void set_partial_block_state(Range range, BlockState state);

  std::unique_ptr<HostCacheLine[]> data_;
  std::vector<std::uint8_t> block_states_;
  std::unique_ptr<std::uint8_t[]> shadow_;  // Valid in mixed blocks only.
};

}  // namespace tilewise::sim
