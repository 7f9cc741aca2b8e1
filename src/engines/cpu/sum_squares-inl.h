// Sums of squares, in short float32 chains that are added in float64.
#pragma once

#include "engines/cpu/sum_squares.h"
#include "kernels/cpu/loop-inl.h"

namespace tilewise::cpu {
namespace TILEWISE_ISA {

template <class T>
[[gnu::flatten]] double sum_element_squares(const std::byte* data, std::int64_t count) {
  using Input = Access<T, true>;
  using V = Floats<Precision::single>;
  constexpr std::int64_t kChainPacks = 8;
  // On Zen 3, four streams read 1.6 times as fast as one, and prefetching slows them.
  constexpr std::uint64_t kStreamCount = 4;
  const std::int64_t pack_count = count / kLanes;
  const std::uint64_t stream_length = pack_count / kStreamCount;
  const auto get_position = [&](std::uint64_t i) {
    return i < stream_length * kStreamCount ? i % kStreamCount * stream_length + i / kStreamCount
                                            : i;
  };
  const Tag<double> d;
  auto total = hn::Zero(d);
  for (std::int64_t begin = 0; begin < pack_count; begin += kChainPacks) {
    const std::int64_t end = HWY_MIN(begin + kChainPacks, pack_count);
    V chain = 0.0f;
    for (std::int64_t i = begin; i < end; ++i) {
      const V x = Input::template read<V>(data, get_position(i) * kLanes, nullptr);
      chain = mul_add(x, x, chain);
    }
    const auto sum = (chain.part[0] + chain.part[1]) + (chain.part[2] + chain.part[3]);
    total += hn::PromoteLowerTo(d, sum) + hn::PromoteUpperTo(d, sum);
  }
  return hn::ReduceSum(d, total);
}

}  // namespace TILEWISE_ISA

template <Isa>
double sum_pack_squares(DType dtype, const std::byte* data, std::int64_t count) {
  using namespace TILEWISE_ISA;
  if (dtype == DType::float32) return sum_element_squares<float>(data, count);
  if (dtype == DType::float16) return sum_element_squares<float16>(data, count);
  return sum_element_squares<Interleaved>(data, count);
}

}  // namespace tilewise::cpu
