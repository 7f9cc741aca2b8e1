// The files that generated source may include.
#pragma once

#include <span>

namespace tilewise::cuda {

struct Header {
  const char* name;
  const char* text;
};

/// Those of kernels/cuda/, and one of polynomial coefficients.
std::span<const Header> get_headers();

}  // namespace tilewise::cuda
