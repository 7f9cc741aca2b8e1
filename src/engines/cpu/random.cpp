#include "engines/cpu/random.h"

#include "kernels/program/random.h"

namespace tilewise::cpu {
namespace {

// Shorter rows would waste most of a pack.
constexpr std::int64_t kMinVectorizedColumns = 8;

auto get_generate_uniform_run([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return &generate_uniform_run<Isa::avx512>;
  if (isa == Isa::avx2) return &generate_uniform_run<Isa::avx2>;
#endif
  return &generate_uniform_run<Isa::baseline>;
}

/// Writes convert(counter) for each element.
template <class Convert>
void generate_tile(TileView buffer, TileView random, TileShape shape, Convert convert) {
  const auto step = static_cast<std::uint32_t>(random.column_stride);
  for (std::int64_t row = 0; row < shape.rows; ++row) {
    std::byte* const destination = buffer.get_address({0, row});
    std::uint32_t counter = detail::get_random_counter(random.get_address({0, row}));
    for (std::int64_t column = 0; column < shape.columns; ++column, counter += step) {
      const auto value = convert(counter);
      std::memcpy(destination + column * sizeof value, &value, sizeof value);
    }
  }
}

}  // namespace

void generate_counters(std::uint32_t* counters, TileView random, TileShape shape) {
  constexpr std::int64_t kSize = sizeof *counters;
  generate_tile({reinterpret_cast<std::byte*>(counters), kSize, kSize * shape.columns}, random,
                shape, [](std::uint32_t counter) { return counter; });
}

void generate_uniform(TileView buffer, DType buffer_dtype, TileView random, TileShape shape) {
  const bool has_runs = random.column_stride == 1 && shape.columns >= kMinVectorizedColumns;
  if (buffer_dtype == DType::float32 && has_runs) {
    const auto generate_run = get_generate_uniform_run(instruction_set());
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      generate_run(buffer.get_address({0, row}), random.get_address({0, row}), shape.columns);
    }
  } else if (buffer_dtype == DType::float32) {
    generate_tile(buffer, random, shape,
                  [](std::uint32_t counter) { return ir::compute_uniform(counter); });
  } else {
    generate_tile(buffer, random, shape,
                  [](std::uint32_t counter) -> double { return ir::compute_uniform(counter); });
  }
}

}  // namespace tilewise::cpu
