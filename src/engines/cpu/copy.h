// Copies between tensors and the staging buffer. Size is an element's, and strides are in bytes
// too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace tilewise::cpu {

/// Elements in 16 bytes, which every processor moves and shuffles at once.
template <std::int64_t Size>
struct Chunk {
  static constexpr std::int64_t kBytes = 16;
  static constexpr std::int64_t kLanes = kBytes / Size;
  using Lane = std::conditional_t<Size == 8, std::uint64_t,
                                  std::conditional_t<Size == 4, std::uint32_t, std::uint16_t>>;
  using Vector [[gnu::vector_size(kBytes)]] = Lane;

  Vector lanes;

  static Chunk load(const std::byte* from) {
    Chunk chunk;
    std::memcpy(&chunk, from, kBytes);
    return chunk;
  }
  void store(std::byte* to) const { std::memcpy(to, this, kBytes); }

  /// Lane i is lane Source(i) of a followed by b.
  template <auto Source>
  static Chunk shuffle(Chunk a, Chunk b) {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return Chunk{__builtin_shufflevector(a.lanes, b.lanes, Source(I)...)};
    }
    (std::make_integer_sequence<int, kLanes>());
  }
  static constexpr int even(int i) { return 2 * i; }
  static constexpr int lower_halves(int i) { return i / 2 + i % 2 * kLanes; }
  static constexpr int upper_halves(int i) { return lower_halves(i) + kLanes / 2; }
};

template <std::int64_t Size>
[[gnu::always_inline]] inline void copy_run(std::byte* to, std::int64_t to_stride,
                                            const std::byte* from, std::int64_t from_stride,
                                            std::int64_t count) {
  using C = Chunk<Size>;
  // Runs are often too short to pay for a call to memcpy.
  if (to_stride == Size && from_stride == Size && count >= C::kLanes) {
    const std::int64_t last = count * Size - C::kBytes;
    for (std::int64_t offset = 0; offset < last; offset += C::kBytes)
      C::load(from + offset).store(to + offset);
    return C::load(from + last).store(to + last);
  }
  std::int64_t i = 0;
  if (to_stride == Size && from_stride == 2 * Size) {
    // It reads the gaps, so it stops before the one after the last element.
    for (; i + C::kLanes < count; i += C::kLanes) {
      const std::byte* const pairs = from + i * 2 * Size;
      C::template shuffle<C::even>(C::load(pairs), C::load(pairs + C::kBytes)).store(to + i * Size);
    }
  }
#pragma GCC unroll 8
  for (; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, Size);
}

/// Transposes a square of Chunk::kLanes rows, each of them packed.
template <std::int64_t Size>
[[gnu::always_inline]] inline void transpose_square(std::byte* to, std::int64_t to_stride,
                                                    const std::byte* from,
                                                    std::int64_t from_stride) {
  using C = Chunk<Size>;
  std::array<C, C::kLanes> rows;
  for (int i = 0; i < C::kLanes; ++i) rows[i] = C::load(from + i * from_stride);
  for (int span = 1; span < C::kLanes; span *= 2) {
    const auto before = rows;
    for (int i = 0; i < C::kLanes / 2; ++i) {
      const C a = before[i], b = before[i + C::kLanes / 2];
      rows[2 * i] = C::template shuffle<C::lower_halves>(a, b);
      rows[2 * i + 1] = C::template shuffle<C::upper_halves>(a, b);
    }
  }
  for (int i = 0; i < C::kLanes; ++i) rows[i].store(to + i * to_stride);
}

}  // namespace tilewise::cpu
