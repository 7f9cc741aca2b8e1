// The one Ascend C kernel, which runs any lowered Program on the simulator.
#pragma once

#include <cstddef>

#include "engines/ascend/lowering.h"
#include "tilewise/sim/launch.h"

namespace tilewise::ascend {

/// `operands` holds an address for each operand, whose elements are consecutive and aligned.
sim::Cost launch_kernel(const LoweredProgram& program, std::byte* const* operands,
                        const ir::Word* scalars, sim::Options options);

}  // namespace tilewise::ascend
