// Error reporting, and argument checks.
#pragma once

#include <algorithm>
#include <optional>
#include <sstream>

#include "tilewise/sim/element_types.h"
#include "tilewise/sim/launch.h"

namespace tilewise::sim {

/// The half-open byte range [begin, end).
struct Range {
  std::uint64_t begin;
  std::uint64_t end;

  static Range from_size(std::uint64_t begin, std::uint64_t bytes) {
    return {begin, begin + bytes};
  }
  std::uint64_t size() const { return end - begin; }
  bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
  Range intersect(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
};

/// A call in the kernel.
struct Call {
  const char* name;
  SourceLocation location;
};

/// A core's index and current call. Its first error is stored, so that a kernel cannot suppress it.
struct CoreContext {
  int index;
  Call call;
  std::optional<Error> failure;
};

/// The core running on this thread, or null outside a launch.
inline thread_local CoreContext* current_core = nullptr;

std::ostream& operator<<(std::ostream& stream, SourceLocation location);
std::ostream& operator<<(std::ostream& stream, Call call);
std::ostream& operator<<(std::ostream& stream, Pipe pipe);
std::ostream& operator<<(std::ostream& stream, ElementType type);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// "bytes 64 to 95", relative to `base_address`.
std::string describe_bytes(Range range, std::uint64_t base_address);

/// Prints the report and throws it.
[[noreturn]] void throw_error(const Error& error);

[[noreturn]] void fail_core(Rule rule, const std::string& message);

/// Fails the current core. The message starts with the name of its current call.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Rule rule, Parts... parts) {
  fail_core(rule, concat(parts...));
}

template <class... Parts>
[[noreturn]] void fail_on_host(Rule rule, SourceLocation location, Parts... parts) {
  throw_error(Error(rule, location, Error::kHost, concat(parts...)));
}

/// For an argument that the chip takes in a field of `bits` bits.
inline void check_fits(const char* field, std::int64_t value, int bits) {
  const std::int64_t truncated = value & ((std::int64_t{1} << bits) - 1);
  if (truncated != value) {
    fail(Rule::truncation, "is given ", field, " = ", value, ", which its ", bits,
         "-bit field truncates to ", truncated);
  }
}

inline void check_range(const char* field, std::int64_t value, std::int64_t low,
                        std::int64_t high) {
  if (value < low || value > high) {
    fail(Rule::parameter, "is given ", field, " = ", value, ", which must be from ", low, " to ",
         high);
  }
}

}  // namespace tilewise::sim
