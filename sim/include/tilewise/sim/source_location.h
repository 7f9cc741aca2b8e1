// Argument types that capture the caller's source location and values before truncation.
#pragma once

#include <cstdint>
#include <type_traits>

namespace tilewise::sim {

struct SourceLocation {
  const char* file;
  int line;

  /// As a default argument, returns the caller's location.
  static constexpr SourceLocation current(const char* file = __builtin_FILE(),
                                          int line = __builtin_LINE()) {
    return {file, line};
  }
};

template <class T>
using EnableIfInteger = std::enable_if_t<std::is_convertible_v<T, std::int64_t>, int>;

/// An integer and its source location, for functions that cannot have a default argument.
struct IntegerWithLocation {
  std::int64_t value;
  SourceLocation location;

  template <class Integer, EnableIfInteger<Integer> = 0>
  constexpr IntegerWithLocation(Integer integer, SourceLocation caller = SourceLocation::current())
      : value(static_cast<std::int64_t>(integer)), location(caller) {}
};

/// Converts to T, but stores the original value so that truncation can be reported.
template <class T>
struct NarrowField {
  std::int64_t raw_value;

  NarrowField() = default;
  template <class Integer, EnableIfInteger<Integer> = 0>
  constexpr NarrowField(Integer integer) : raw_value(static_cast<std::int64_t>(integer)) {}

  constexpr operator T() const { return static_cast<T>(raw_value); }

  constexpr NarrowField& operator+=(std::int64_t other) { return *this = raw_value + other; }
  constexpr NarrowField& operator-=(std::int64_t other) { return *this = raw_value - other; }
  constexpr NarrowField& operator*=(std::int64_t other) { return *this = raw_value * other; }
  constexpr NarrowField& operator/=(std::int64_t other) { return *this = raw_value / other; }
};

}  // namespace tilewise::sim

#define TILEWISE_SIM_LOCATION \
  ::tilewise::sim::SourceLocation location = ::tilewise::sim::SourceLocation::current()
