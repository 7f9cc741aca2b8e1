// The A2's Cast conversions, in every rounding mode.
#include <cmath>

#include "elements.h"
#include "kernels.h"

namespace tilewise::sim {
namespace {

using enum AscendC::RoundMode;
using AscendC::RoundMode;

constexpr unsigned to_mode_bit(RoundMode mode) { return 1U << static_cast<int>(mode); }
constexpr unsigned kNoneMode = to_mode_bit(CAST_NONE);
constexpr unsigned kRoundingModes = to_mode_bit(CAST_RINT) | to_mode_bit(CAST_FLOOR) |
                                    to_mode_bit(CAST_CEIL) | to_mode_bit(CAST_ROUND) |
                                    to_mode_bit(CAST_TRUNC);
constexpr const char* kModeNames[] = {"CAST_NONE",  "CAST_RINT",  "CAST_FLOOR", "CAST_CEIL",
                                      "CAST_ROUND", "CAST_TRUNC", "CAST_ODD",   "CAST_HYBRID"};

struct Conversion {
  ElementTypeSet from;
  ElementTypeSet to;
  unsigned modes;
};

constexpr Conversion kConversions[] = {
    {{ElementType::f32}, {ElementType::f16}, kRoundingModes | kNoneMode | to_mode_bit(CAST_ODD)},
    {{ElementType::f16, ElementType::bf16, ElementType::i16}, {ElementType::f32}, kNoneMode},
    {{ElementType::f32},
     {ElementType::bf16, ElementType::i16, ElementType::i32, ElementType::i64, ElementType::f32},
     kRoundingModes},
    {{ElementType::f16}, {ElementType::i16, ElementType::i32}, kRoundingModes},
    {{ElementType::f16},
     {ElementType::i8, ElementType::u8, ElementType::i4},
     kRoundingModes | kNoneMode},
    {{ElementType::bf16}, {ElementType::i32}, kRoundingModes},
    {{ElementType::i8, ElementType::u8, ElementType::i4}, {ElementType::f16}, kNoneMode},
    {{ElementType::i16}, {ElementType::f16}, kRoundingModes | kNoneMode},
    {{ElementType::i32}, {ElementType::f32}, kRoundingModes | kNoneMode},
    {{ElementType::i32}, {ElementType::i16, ElementType::i64}, kNoneMode},
    {{ElementType::i32},
     {ElementType::f16},
     kRoundingModes | kNoneMode | to_mode_bit(CAST_ODD)},  // The mode is ignored.
    {{ElementType::i64}, {ElementType::f32}, kRoundingModes},
    {{ElementType::i64}, {ElementType::i32}, kNoneMode},
};

template <class Real>
Real round_to_integral(Real x, RoundMode mode) {
  if (mode == CAST_FLOOR) return std::floor(x);
  if (mode == CAST_CEIL) return std::ceil(x);
  if (mode == CAST_ROUND) return std::round(x);
  if (mode == CAST_TRUNC) return std::trunc(x);
  if (mode == CAST_ODD) return x == std::trunc(x) ? x : 2 * std::floor(x / 2) + 1;
  return std::nearbyint(x);
}

/// Rounds to a value that the float type holds exactly. Overflow follows IEEE 754.
template <class Real>
Real round_to_float(Real x, ElementType type, RoundMode mode) {
  if (!std::isfinite(x) || x == 0) return x;
  const int fraction_bits = type == ElementType::f32 ? 23 : (type == ElementType::f16 ? 10 : 7);
  const int max_exponent = type == ElementType::f16 ? 15 : 127;
  const Real ulp = std::ldexp(Real{1}, std::max(std::ilogb(x), 1 - max_exponent) - fraction_bits);
  const Real rounded = round_to_integral(x / ulp, mode) * ulp;
  if (std::ilogb(rounded) <= max_exponent) return rounded;
  const bool rounds_toward_zero =
      mode == CAST_TRUNC || mode == CAST_ODD || mode == (x > 0 ? CAST_FLOOR : CAST_CEIL);
  return std::copysign(rounds_toward_zero
                           ? std::ldexp(2 - std::ldexp(Real{1}, -fraction_bits), max_exponent)
                           : INFINITY,
                       x);
}

template <class Real>
Real saturate_to_integer(Real x, ElementType type, RoundMode mode) {
  const Real half_range =
      type == ElementType::i4 ? 8 : static_cast<Real>(1ULL << (8 * get_element_bytes(type) - 1));
  const Real min_value = type == ElementType::u8 ? 0 : -half_range;
  return std::isnan(x)
             ? 0
             : std::clamp(round_to_integral(x, mode), min_value, min_value + 2 * half_range - 1);
}

template <class Real>
void run_cast(const KernelArguments& arguments, std::byte* const* operands, std::int64_t count) {
  const ElementType from = arguments.from;
  const ElementType to = arguments.to;
  const auto mode = static_cast<RoundMode>(arguments.mode);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t bit_offset = arguments.bit_offset + 4 * i;  // Only for int4b_t.
    Real x = from == ElementType::i4
                 ? static_cast<std::int8_t>(read<std::uint8_t>(operands[0], bit_offset / 8)
                                            << (4 - bit_offset % 8)) >>
                       4
                 : load<Real>(from, operands[0], i);
    if (from == ElementType::f32 && to == ElementType::f32) {
      x = round_to_integral(x, mode) + 0;  // The chip turns -0 into +0.
    } else if (from == ElementType::i32 && to == ElementType::f16) {
      x = round_to_float(x * arguments.value, to, CAST_RINT);
    } else {
      x = to <= ElementType::bf16 ? round_to_float(x, to, mode) : saturate_to_integer(x, to, mode);
    }
    if (to == ElementType::i4) {
      std::byte& packed = operands[1][bit_offset / 8];
      packed = (packed & std::byte{0xf0} >> bit_offset % 8) |
               static_cast<std::byte>(static_cast<int>(x) & 15) << bit_offset % 8;
    } else {
      store(to, operands[1], i, x);
    }
  }
}

}  // namespace

Kernel get_cast_kernel(KernelSignature signature, RoundMode mode) {
  const ElementType from = signature.from;
  const ElementType to = signature.to;
  const auto* const found = std::ranges::find_if(kConversions, [&](const Conversion& conversion) {
    return conversion.from.contains(from) && conversion.to.contains(to);
  });
  if (found == std::end(kConversions))
    fail(Rule::type, "from ", from, " to ", to, " is not supported on the A2");
  check_range("the RoundMode", static_cast<int>(mode), 0, std::ssize(kModeNames) - 1);
  if ((found->modes & to_mode_bit(mode)) == 0) {
    std::string modes;
    for (int i = 0; i < std::ssize(kModeNames); ++i) {
      if ((found->modes >> i & 1) != 0) modes += concat(' ', kModeNames[i]);
    }
    fail(Rule::type, "from ", from, " to ", to, " does not take ",
         kModeNames[static_cast<int>(mode)], " on the A2, only", modes);
  }
  if (from <= ElementType::bf16 && to <= ElementType::bf16 && from != to && mode <= CAST_RINT)
    return nullptr;
  return from == ElementType::i64 || to == ElementType::i64 ? run_cast<long double>
                                                            : run_cast<double>;
}

}  // namespace tilewise::sim
