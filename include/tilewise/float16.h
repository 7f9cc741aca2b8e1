// The 16-bit number formats, for storage. They widen to float implicitly, and narrow from it
// explicitly, to nearest even. This header is C++17, because Ascend kernels include it.
#pragma once

#include <cstdint>

namespace tilewise {

/// IEEE 754 binary16: 5 exponent bits and 11 significant bits.
struct float16 {
  std::uint16_t bits;

  float16() = default;
  constexpr explicit float16(float value)
      : bits(narrow(__builtin_bit_cast(std::uint32_t, value))) {}

  constexpr operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t rebias = magnitude >= 0x7c00 ? 2 * kRebias : kRebias;
    const std::uint32_t wide =
        magnitude < 0x400
            ? __builtin_bit_cast(std::uint32_t, static_cast<float>(magnitude) * 0x1p-24f)
            : (magnitude << 13) + rebias;
    return __builtin_bit_cast(float, wide | (bits & 0x8000U) << 16);
  }

 private:
  static constexpr std::uint32_t kRebias = (127 - 15) << 23;

  static constexpr std::uint32_t shift_to_nearest_even(std::uint32_t value, std::uint32_t places) {
    return (value + (1U << (places - 1)) - 1 + (value >> places & 1)) >> places;
  }

  static constexpr std::uint32_t narrow_magnitude(std::uint32_t wide) {
    const std::uint32_t exponent = wide >> 23;
    if (wide > 0x7f800000) return 0x7e00;
    if (exponent >= 127 + 16) return 0x7c00;
    if (exponent >= 127 - 14) return shift_to_nearest_even(wide - kRebias, 13);
    if (exponent < 127 - 25) return 0;
    return shift_to_nearest_even((wide & 0x7fffff) | 0x800000, 126 - exponent);
  }

  static constexpr std::uint16_t narrow(std::uint32_t wide) {
    return static_cast<std::uint16_t>((wide >> 16 & 0x8000) | narrow_magnitude(wide & 0x7fffffff));
  }
};

/// The upper half of a float: 8 exponent bits and 8 significant bits.
struct bfloat16 {
  std::uint16_t bits;

  bfloat16() = default;
  constexpr explicit bfloat16(float value)
      : bits(narrow(__builtin_bit_cast(std::uint32_t, value))) {}

  constexpr operator float() const { return __builtin_bit_cast(float, std::uint32_t{bits} << 16); }

 private:
  static constexpr std::uint16_t narrow(std::uint32_t wide) {
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    const std::uint32_t rounded = is_nan ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1);
    return static_cast<std::uint16_t>(rounded >> 16);
  }
};

}  // namespace tilewise
