// Instruction selection: from a Program to vector instructions on virtual buffers.
#pragma once

#include <vector>

#include "engines/ascend/instruction.h"
#include "program/program.h"

namespace tilewise::ascend {

struct VirtualBuffer {
  Region region;
  /// The operand of an input or an output, or the block of a constant. For a scratch tile or a
  /// mask, assign_buffers sets it.
  int index = 0;
};

/// An index into VirtualCode::buffers.
using BufferId = std::size_t;
using VirtualInstruction = BasicInstruction<BufferId>;

struct VirtualCode {
  std::vector<VirtualBuffer> buffers;
  std::vector<VirtualInstruction> instructions;
};

/// `program` is a result of expand_functions. Throws ValueError for an operation that has no
/// instruction.
VirtualCode select_instructions(const ir::Program& program);

}  // namespace tilewise::ascend
