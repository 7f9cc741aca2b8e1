// Issuing one lowered instruction as an Ascend C call.
#pragma once

#include "engines/ascend/instruction.h"
#include "kernel_operator.h"

namespace tilewise::ascend {

using LocalBytes = AscendC::LocalTensor<std::uint8_t>;

/// What the instructions of one tile operate on.
struct TileContext {
  LocalBytes inputs;
  LocalBytes outputs;
  LocalBytes work;
  const ir::Word* scalars;
  int repeat_count;
};

void issue_instruction(const Instruction& instruction, const TileContext& context);

}  // namespace tilewise::ascend
