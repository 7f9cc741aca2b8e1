// Choosing the instruction set.
#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "throw_error.h"
#include "tilewise/runtime.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tilewise {
namespace {

// Tests the features that cmake/TilewiseOperators.cmake lets the compiler use.
Isa find_widest_supported() {
#ifdef __x86_64__
  __builtin_cpu_init();
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);  // Clang 14 has no name for F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") && (ecx & bit_F16C) != 0) {
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                        __builtin_cpu_supports("avx512cd");
    return avx512 ? Isa::avx512 : Isa::avx2;
  }
#endif
  return Isa::baseline;
}

Isa read_cap_from_environment() {
  const char* const value = std::getenv("TILEWISE_ISA");
  if (value == nullptr || *value == '\0') return Isa::avx512;
  if (std::string_view(value) == "baseline") return Isa::baseline;
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (value == to_string(isa)) return isa;
  }
  detail::throw_error<ValueError>("tilewise", "TILEWISE_ISA is \"", value,
                                  "\" but must be avx512, avx2 or baseline");
}

std::atomic<Isa>& get_active_isa() {
  static std::atomic<Isa> isa = std::min(find_widest_supported(), read_cap_from_environment());
  return isa;
}

}  // namespace

std::string_view to_string(Isa isa) {
  if (isa == Isa::avx512) return "avx512";
  if (isa == Isa::avx2) return "avx2";
#ifdef __aarch64__
  return "neon";
#else
  return "baseline";
#endif
}

Isa instruction_set() { return get_active_isa(); }

Isa cap_instruction_set(Isa cap) {
  return get_active_isa() = std::min(find_widest_supported(), cap);
}

}  // namespace tilewise
