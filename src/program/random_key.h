// The key of a tensor of random numbers: the counter of its first element.
#pragma once

#include <cstdint>

namespace tilewise::ir {

/// The finalizer of SplitMix64, which is a bijection.
constexpr std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// The key of one of a seed's streams. Resuming a run depends on it, so it must never change.
constexpr std::uint32_t derive_random_key(std::uint64_t seed, std::uint64_t stream) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return mix_bits(mix_bits(seed) + (stream + 1) * kGoldenRatio) >> 32;
}

}  // namespace tilewise::ir
