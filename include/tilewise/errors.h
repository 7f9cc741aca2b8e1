// The exceptions that a call throws. A call with invalid arguments has changed nothing.
#pragma once

#include <stdexcept>

namespace tilewise {

/// A tensor has the wrong element type.
struct TypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// A parameter, shape, device or memory layout is wrong.
struct ValueError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// A sparse index names no row.
struct IndexError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// A formula is invalid, as when it never writes an output.
struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// CUDA is missing or has failed.
struct CudaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace tilewise
