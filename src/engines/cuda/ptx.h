// The PTX that tilewise.generate_code shows.
#pragma once

#include <string>

#include "program/pass.h"

namespace tilewise::cuda {

/// The kernel for contiguous tensors, for an `architecture` such as "sm_90". It needs NVRTC, but no
/// driver or GPU.
std::string generate_ptx(const ir::Program& program, const std::string& architecture);

/// The same for a pass, whose operands are contiguous over their `operand_axes`.
std::string generate_ptx(const ir::Pass& pass, const std::string& architecture);

}  // namespace tilewise::cuda
