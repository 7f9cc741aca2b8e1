// Buffer assignment, by a linear scan over the instructions.
#pragma once

#include "engines/ascend/selection.h"

namespace tilewise::ascend {

struct TileCounts {
  int scratch;
  int mask;
};

/// Sets the index of each scratch tile and mask. Buffers that are never live together may share
/// one.
TileCounts assign_buffers(VirtualCode& code);

}  // namespace tilewise::ascend
