// Running a tensor Program on a batch of inputs, as vmap does.
#pragma once

#include "program/differentiate.h"

namespace tilewise::ir {

/// The selected inputs, at least one, and all outputs gain a first axis. Throws ValueError if that
/// exceeds kMaxRank.
Program add_batch_axis(const Program& program, const Selection& is_batched);

}  // namespace tilewise::ir
