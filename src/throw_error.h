// Throwing an exception whose message starts with the name of the function that was called.
#pragma once

#include <cstdint>
#include <span>
#include <sstream>

#include "tilewise/dtype.h"
#include "tilewise/errors.h"

namespace tilewise::detail {

inline std::ostream& operator<<(std::ostream& stream, DType dtype) {
  return stream << to_string(dtype);
}

inline std::ostream& operator<<(std::ostream& stream, std::span<const std::int64_t> dims) {
  stream << '[';
  for (const std::int64_t& dim : dims) stream << (&dim == dims.data() ? "" : ", ") << dim;
  return stream << ']';
}

template <class Error, class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void throw_error(const char* function, Pieces... pieces) {
  std::ostringstream message;
  ((message << function << ": ") << ... << pieces);
  throw Error(message.str());
}

}  // namespace tilewise::detail
