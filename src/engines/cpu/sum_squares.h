// The vectorized loop of sum_squares.
#pragma once

#include <cstddef>

#include "tilewise/dtype.h"
#include "tilewise/runtime.h"

namespace tilewise::cpu {

/// For whole packs of consecutive float32, float16 or bfloat16 elements. The result is within
/// 10 * 2^-24 unless float32 overflows or underflows. Defined in sum_squares-inl.h, which is
/// compiled for each instruction set.
template <Isa>
double sum_pack_squares(DType dtype, const std::byte* data, std::int64_t count);

inline auto get_sum_pack_squares([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return &sum_pack_squares<Isa::avx512>;
  if (isa == Isa::avx2) return &sum_pack_squares<Isa::avx2>;
#endif
  return &sum_pack_squares<Isa::baseline>;
}

}  // namespace tilewise::cpu
