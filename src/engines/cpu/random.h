// Staging the elements of a tensor of kRandomDType.
#pragma once

#include "call/random_tensor.h"
#include "engines/cpu/tile.h"
#include "tilewise/runtime.h"

namespace tilewise::cpu {

/// The bytes of memory that an element occupies.
constexpr std::int64_t get_memory_size(DType dtype) {
  return dtype == ir::kRandomDType ? 0 : size_of(dtype);
}

/// An address for which detail::get_random_counter gives `counter`.
inline std::byte* make_random_address(std::uint32_t counter) {
  return std::bit_cast<std::byte*>(std::uint64_t{1} << 32 | counter);
}

/// Writes the tile's counters in row-major order.
void generate_counters(std::uint32_t* counters, TileView random, TileShape shape);

/// Writes the tile's numbers to a buffer of float32 or float64 whose rows have no gaps.
void generate_uniform(TileView buffer, DType buffer_dtype, TileView random, TileShape shape);

/// The same for consecutive elements and float32. Defined in random-inl.h, which is compiled for
/// each instruction set.
template <Isa>
void generate_uniform_run(std::byte* destination, const std::byte* random, std::int64_t count);

}  // namespace tilewise::cpu
