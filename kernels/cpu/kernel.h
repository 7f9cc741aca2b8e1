// The boundary between code compiled once and code compiled for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/program/trace.h"
#include "tilewise/runtime.h"

namespace tilewise::cpu {

/// How a kernel moves its data.
enum class CachePolicy {
  cached,
  prefetched,  // The data is in memory. Outputs go through the cache, where they are already.
  streamed,    // The data is in memory. Outputs bypass the cache, and must be aligned to a vector.
};

inline constexpr int kPrefetchDistance = 2048;  // On Zen 5, 1024 and 4096 bytes are about as good.

/// How many elements a kernel takes at once.
constexpr int get_lane_count(Isa isa) {
  return isa == Isa::avx512 ? 64 : (isa == Isa::avx2 ? 32 : 16);
}

struct Bytecode;

/// Rows of elements, for the calling thread. A strided kernel takes a multiple of four rows, of at
/// least a quarter of the lane count. Any other takes rows of whole packs of consecutive elements.
struct KernelCall {
  const Bytecode* bytecode;  // Only the interpreter reads it.
  const ir::Word* scalars;
  std::byte* const* data;  // For each operand.
  std::int64_t column_count;
  CachePolicy cache_policy = CachePolicy::cached;
  std::int64_t row_count = 1;
  const std::int64_t* row_strides = nullptr;     // In bytes, for each operand.
  const std::int64_t* column_strides = nullptr;  // Likewise. Only a strided kernel reads them.

  /// For each operand, how many bytes ahead of its loads to prefetch. Null is the default.
  const std::int64_t* prefetch_distances = nullptr;

  /// If set, the low half of a random input's address is not its counter, but an index into these.
  const std::uint32_t* staged_counters = nullptr;
};

using KernelFunction = void (*)(const KernelCall& call);

struct PrecompiledKernel {
  const char* program;  // Its text form.
  KernelFunction function;
  int row_input_count;  // This many first operands have one value for each row.
};

/// The kernels of one generated source file.
struct KernelTable {
  Isa isa;
  const PrecompiledKernel* kernels;  // Ends with a null program.
};

/// Lets every later call in the process use the table's kernels. The table must last for the
/// process, and may be registered repeatedly.
void register_kernels(const KernelTable& table);

}  // namespace tilewise::cpu
