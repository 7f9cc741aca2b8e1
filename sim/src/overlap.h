// The rules for overlap between an instruction's destination and a source.
#pragma once

#include "lane_iterator.h"
#include "tilewise/sim/vector.h"

namespace tilewise::sim {

/// For a source whose extent overlaps the destination's. Fails if the chip forbids that, and
/// otherwise returns whether the source must be read before anything is written.
bool check_overlap(const Core& core, const LaneIterator& iterator,
                   const detail::Instruction& instruction, const Operand& dst,
                   const Operand& source, bool is_second_source);

}  // namespace tilewise::sim
