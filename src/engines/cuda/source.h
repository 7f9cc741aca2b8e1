// A Program as CUDA source: some constants, the formula, and the name of a skeleton.
#pragma once

#include <string>

#include "engines/cuda/variant.h"

namespace tilewise::cuda {

inline constexpr const char* kUtilitySource = "#include \"kernels/cuda/utilities.h\"\n";

std::string generate_source(const ir::Program& program, const Variant& variant);

}  // namespace tilewise::cuda
