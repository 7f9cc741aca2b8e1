#include "engines/ascend/lowering.h"

#include <algorithm>

#include "engines/ascend/allocation.h"
#include "engines/ascend/expansion.h"
#include "tilewise/ascend/partition.h"
#include "tilewise/errors.h"

namespace tilewise::ascend {
namespace {

int get_element_bytes(DType dtype) {
  if (dtype != DType::float32 && dtype != DType::float16 && dtype != DType::bfloat16) {
    throw ValueError("the dtype " + to_string(dtype) + " is not supported");
  }
  return static_cast<int>(size_of(dtype));
}

BufferRequirements compute_requirements(const ir::Program& program, TileCounts tile_counts) {
  BufferRequirements requirements{0, 0, tile_counts.scratch, tile_counts.mask};
  for (const ir::ProgramOperand& operand : program.operands) {
    if (operand.is_read) requirements.in_bytes += get_element_bytes(operand.dtype);
    if (operand.is_written) requirements.out_bytes += get_element_bytes(operand.dtype);
  }
  requirements.in_bytes = std::max(requirements.in_bytes, 1);  // A queue cannot be empty.
  return requirements;
}

/// Packs a tile of each operand for which `is_included` is set into one buffer.
std::vector<Transfer> list_transfers(const ir::Program& program,
                                     bool ir::ProgramOperand::*is_included, const Plan& plan) {
  std::vector<Transfer> transfers;
  int offset = 0;
  for (int index = 0; index < std::ssize(program.operands); ++index) {
    const ir::ProgramOperand& operand = program.operands[index];
    if (!(operand.*is_included)) continue;
    transfers.push_back({index, get_element_bytes(operand.dtype), offset});
    offset += transfers.back().element_bytes * plan.elements_per_tile;
  }
  return transfers;
}

int compute_offset(const LoweredProgram& lowered, VirtualBuffer buffer) {
  const int elements_per_tile = lowered.plan.elements_per_tile;
  switch (buffer.region) {
    case Region::input:
      return std::ranges::find(lowered.inputs, buffer.index, &Transfer::operand)->offset;
    case Region::output:
      return std::ranges::find(lowered.outputs, buffer.index, &Transfer::operand)->offset;
    case Region::scratch:
      return BufferRequirements::get_scratch_offset(buffer.index, elements_per_tile);
    case Region::mask:
      return lowered.requirements.get_mask_offset(buffer.index, elements_per_tile);
    case Region::constant:
      break;
  }
  return buffer.index * kBlockBytes;
}

}  // namespace

LoweredProgram lower_program(const ir::Program& program, const ir::Word* scalars,
                             std::int64_t element_count, const sim::Chip& chip) {
  if (program.get_precision() == ir::Precision::float64) {
    throw ValueError("float64 arithmetic is not supported");
  }
  VirtualCode code = select_instructions(expand_functions(program, scalars));
  LoweredProgram lowered;
  lowered.requirements = compute_requirements(program, assign_buffers(code));
  lowered.plan = partition_elements(element_count, lowered.requirements, chip);
  lowered.inputs = list_transfers(program, &ir::ProgramOperand::is_read, lowered.plan);
  lowered.outputs = list_transfers(program, &ir::ProgramOperand::is_written, lowered.plan);

  const auto get_address = [&](BufferId id) {
    return Address{code.buffers[id].region, compute_offset(lowered, code.buffers[id])};
  };
  for (const auto& [mnemonic, destination, sources, scalar] : code.instructions) {
    Instruction instruction{mnemonic, get_address(destination), {}, scalar};
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (const auto& source = sources[i]) instruction.sources[i] = get_address(*source);
    }
    lowered.instructions.push_back(instruction);
  }
  return lowered;
}

}  // namespace tilewise::ascend
