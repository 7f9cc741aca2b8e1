// Results must not depend on the floating-point mode of whichever thread computes them.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tilewise::cpu {

/// While it lives, the thread rounds to nearest, keeps subnormals and traps nothing. It uses the
/// control register itself, since <cfenv> takes longer than a small call.
class StandardFloatMode {
 public:
  StandardFloatMode() : saved_(read()) {
    if (is_nonstandard()) write(kStandard);
  }
  ~StandardFloatMode() {
    if (is_nonstandard()) write(saved_);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  using Word = std::uint32_t;
  static constexpr Word kStandard = 0x1f80;
  static constexpr Word kStatusFlags = 0x3f;
  static Word read() { return _mm_getcsr(); }
  static void write(Word word) { _mm_setcsr(word); }
#elif defined(__aarch64__)
  using Word = std::uint64_t;
  static constexpr Word kStandard = 0;
  static constexpr Word kStatusFlags = 0;
  static Word read() {
    Word word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void write(Word word) { asm volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#else
#error "Tilewise runs on x86-64 and AArch64"
#endif

  bool is_nonstandard() const { return (saved_ & ~kStatusFlags) != kStandard; }

  Word saved_;
};

}  // namespace tilewise::cpu
