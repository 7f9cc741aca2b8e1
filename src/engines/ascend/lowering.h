// Lowering a Program, on the host, to vector instructions on fixed buffers. Needs no simulator.
#pragma once

#include <vector>

#include "engines/ascend/instruction.h"
#include "program/program.h"
#include "tilewise/ascend/plan.h"
#include "tilewise/sim/chip.h"

namespace tilewise::ascend {

/// The copy of one operand's tile between global memory and a queue's buffer.
struct Transfer {
  int operand;
  int element_bytes;
  int offset;  // In bytes, from the start of the queue's buffer.
};

/// For each tile, a core copies in `inputs`, issues `instructions` and copies out `outputs`.
struct LoweredProgram {
  Plan plan;
  BufferRequirements requirements;
  std::vector<Transfer> inputs;
  std::vector<Transfer> outputs;
  std::vector<Instruction> instructions;
};

/// The result holds for any scalars whose exponents expand_functions classifies like `scalars`.
/// Throws std::invalid_argument, which names the cause, if the chip cannot run the Program.
LoweredProgram lower_program(const ir::Program& program, const ir::Word* scalars,
                             std::int64_t element_count, const sim::Chip& chip);

}  // namespace tilewise::ascend
