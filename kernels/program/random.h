// The random bits of stochastic rounding, which the CPU and CUDA must compute alike. NVRTC has no
// standard headers, so this includes none.
#pragma once

namespace tilewise::ir {

inline constexpr unsigned kCounterMultiplier = 0x9e3779b9U;
inline constexpr unsigned kFirstRandomMultiplier = 0x7feb352dU;
inline constexpr unsigned kSecondRandomMultiplier = 0x846ca68bU;

/// Two rounds of xorshift and multiplication, with the constants of Wellons's lowbias32. Only the
/// high bits are used, so it omits that hash's last xorshift. Without the first multiplication,
/// nearby counters would be correlated.
constexpr unsigned hash_counter(unsigned counter) {
  const unsigned scaled = counter * kCounterMultiplier;
  const unsigned mixed = (scaled ^ scaled >> 16) * kFirstRandomMultiplier;
  return (mixed ^ mixed >> 15) * kSecondRandomMultiplier;
}

/// A multiple of 2^-24 in [0, 1).
constexpr float compute_uniform(unsigned counter) {
  return static_cast<float>(hash_counter(counter) >> 8) * 0x1p-24f;
}

}  // namespace tilewise::ir
