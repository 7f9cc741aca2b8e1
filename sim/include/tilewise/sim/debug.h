// Printing and assertions inside a kernel.
#pragma once

#include "tilewise/sim/tensor.h"

namespace tilewise::sim::detail {

int print(const char* format, ...);
void dump(const LocalView& tensor, std::uint32_t tag, std::int64_t count, SourceLocation location);
void dump(const GlobalView& tensor, std::uint32_t tag, std::int64_t count, SourceLocation location);
[[noreturn]] void fail_assertion(const char* description, SourceLocation location);

template <class T>
T to_printf_argument(T value) {
  return value;
}
template <class Format>
float to_printf_argument(Float16Wrapper<Format> value) {
  return value;
}
template <class T>
T to_printf_argument(NarrowField<T> value) {
  return value;
}

}  // namespace tilewise::sim::detail

namespace AscendC {

/// Prefixes each line with the core index. Output is in core order.
template <class... Arguments>
int printf(const char* format, Arguments... arguments) {
  return sim::detail::print(format, sim::detail::to_printf_argument(arguments)...);
}

template <class... Arguments>
int PRINTF(const char* format, Arguments... arguments) {
  return AscendC::printf(format, arguments...);
}

template <class Tensor>
void DumpTensor(const Tensor& tensor, std::uint32_t tag, std::uint32_t count,
                TILEWISE_SIM_LOCATION) {
  sim::detail::dump(tensor.get_view(), tag, count, location);
}

[[noreturn]] inline void Trap(TILEWISE_SIM_LOCATION) {
  sim::detail::fail_assertion("Trap", location);
}

}  // namespace AscendC

#define KERNEL_LOG(level, ...) (::AscendC::printf(__VA_ARGS__), ::AscendC::printf("\n"))

/// ASCENDC_ASSERT(condition, statements): if it is false, runs them and fails the launch.
#define ASCENDC_ASSERT(...) TILEWISE_SIM_ASSERT(__VA_ARGS__, void())
#define TILEWISE_SIM_ASSERT(condition, ...)                                     \
  do {                                                                          \
    if (!(condition)) {                                                         \
      TILEWISE_SIM_FIRST(__VA_ARGS__, );                                        \
      ::tilewise::sim::detail::fail_assertion("ASCENDC_ASSERT(" #condition ")", \
                                              {__FILE__, __LINE__});            \
    }                                                                           \
  } while (false)
#define TILEWISE_SIM_FIRST(first, ...) first
