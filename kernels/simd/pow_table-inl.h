// x^p to float32 precision in float32 arithmetic, from tables that stay in registers.
#pragma once

#include "kernels/simd/numerics-inl.h"
#include "tilewise/exponent.h"

namespace tilewise::simd::TILEWISE_ISA {

// As many entries as one instruction can look up.
inline constexpr int kTableBits = kVectorLanes == 16 ? 5 : 3;
inline constexpr int kTableSize = 1 << kTableBits;

struct alignas(64) PowTables {
  // Entry i serves mantissas m near 1 + i / kTableSize. Its reciprocal has so few bits that
  // r = m * reciprocal - 1 is exact, and its log_high so few that adding an exponent is too.
  float reciprocal[kTableSize];
  float log_high[kTableSize];  // -log2(reciprocal) = log_high + log_low
  float log_low[kTableSize];
  // 2^(i / kTableSize) = exp_high * (1 + exp_error). The bits of exp_high are stored less i in
  // fixed point, which adding Rounded::as_exponent puts back.
  float exp_high[kTableSize];
  float exp_error[kTableSize];
  double min_r;
  double max_r;
};

inline constexpr PowTables kPowTables = [] {
  constexpr double kStep = 1.0 / kTableSize;
  const auto round_to = [](double x, double unit) {
    return unit * static_cast<int>(x / unit + 0.5);  // NOLINT(bugprone-incorrect-roundings): x >= 0
  };
  PowTables t = {};
  for (int i = 0; i < kTableSize; ++i) {
    const double centre = 1 + i * kStep;
    const double reciprocal = round_to(1 / centre, kStep / 2);
    const double log = (1 - reciprocal) * log2p1_over_x(reciprocal - 1);
    t.reciprocal[i] = static_cast<float>(reciprocal);
    t.log_high[i] = static_cast<float>(round_to(log, 0x1p-15));
    t.log_low[i] = static_cast<float>(log - t.log_high[i]);
    const double low = (centre - kStep / 2) * reciprocal - 1;
    const double high = (centre + kStep / 2) * reciprocal - 1;
    if (low < t.min_r) t.min_r = low;
    if (high > t.max_r) t.max_r = high;

    const double exp = exp_series(i * kStep * kLn2, 0);
    const auto rounded = static_cast<float>(exp);
    t.exp_high[i] =
        std::bit_cast<float>(std::bit_cast<int>(rounded) - (i << (kMantissaBits - kTableBits)));
    t.exp_error[i] = static_cast<float>(exp / rounded - 1);
  }
  return t;
}();

/// The entries that the lowest bits of `index` name.
TILEWISE_INLINE Parts<float> look_up(const float (&table)[kTableSize], Bits index) {
  const Tag<float> d;
  return generate<Parts<float>>([&](int i) TILEWISE_INLINE_LAMBDA {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // These permutes ignore the upper bits, which IndicesFromVec requires to be clear.
    const decltype(hn::IndicesFromVec(d, index.part[i])) lanes{index.part[i].raw};
#else
    const auto lanes = hn::IndicesFromVec(d, (index & (kTableSize - 1U)).part[i]);
#endif
    if constexpr (kTableSize == kVectorLanes) {
      return hn::TableLookupLanes(hn::Load(d, table), lanes);
    } else {
      return hn::TwoTablesLookupLanes(d, hn::Load(d, table), hn::Load(d, table + kVectorLanes),
                                      lanes);
    }
  });
}

// The logarithm's error grows with the exponent. These are the largest that each form serves.
inline constexpr float kFastLogLimit = kTableSize == 32 ? 8 : 0;
inline constexpr float kTableLimit = kTableSize == 32 ? 120 : 8;

/// log2(x), for 2^-121 < x < 2^121.
template <class V>
TILEWISE_INLINE Sum<V> log2_by_table(V x, bool is_fast) {
  constexpr const PowTables& t = kPowTables;
  const Decomposed<V> parts = decompose(x, 1 - 0.25f / kTableSize);
  const Bits index = shift_right<kMantissaBits - kTableBits>(parts.position);
  const V r = mul_sub(parts.mantissa, look_up(t.reciprocal, index), 1.0f);
  const V high = parts.exponent + look_up(t.log_high, index);
  const V low = look_up(t.log_low, index);
  if (HWY_LIKELY(is_fast)) {
    constexpr auto kLog = fit<4>(log2p1_over_x, t.min_r, t.max_r);
    return {high, mul_add(r, evaluate(kLog, r), low)};
  }
  // Moves r / ln(2) into the high part, as far as its grid of 2^-15 allows.
  constexpr float kShifter = 0x1.8p8f;
  constexpr auto kSlope = static_cast<float>(kLog2e);
  constexpr auto kRest = fit<(kTableSize == 32 ? 5 : 6)>(
      [](double s) { return log2p1_over_x(s) - kSlope; }, t.min_r, t.max_r);
  const V sum = mul_add(r, kSlope, high + kShifter) - kShifter;
  return {sum, mul_add(r, evaluate(kRest, r), mul_add(r, kSlope, high - sum) + low)};
}

/// x^p, for |p| <= kTableLimit and |log2 x| < p.safe_binades. Needs a fused multiply-add. The last
/// rounding costs 0.5 ULP, the exponential up to 0.15 and the logarithm up to 0.3.
template <class V>
TILEWISE_INLINE V pow_by_table(V x, V log_offset, const Exponent& p) {
  constexpr double kLimit = 0.501 / kTableSize;
  constexpr auto kExp = fit<(kTableSize == 32 ? 3 : 4)>(exp2m1_over_x, -kLimit, kLimit);
  Sum<V> log = log2_by_table(x, kFastLogLimit > 0 && __builtin_fabsf(p.high) <= kFastLogLimit);
  log.low = log.low + log_offset;
  const V rough_log = log.high + log.low;
  const Rounded<V, kTableBits> k(rough_log, p.high);
  V f = mul_add(p.high, log.low, mul_sub(p.high, log.high, k.value()));
  if (p.low != 0) f = mul_add(p.low, rough_log, f);

  const Bits index = bits(k.shifted);
  const V power = k.scale(look_up(kPowTables.exp_high, index));
  return mul_add(power, mul_add(f, evaluate(kExp, f), look_up(kPowTables.exp_error, index)), power);
}

}  // namespace tilewise::simd::TILEWISE_ISA
