// What the interpreter runs: a Program whose values have been assigned to memory.
#pragma once

#include <vector>

#include "engines/cpu/operand_classes.h"
#include "kernels/cpu/kernel.h"
#include "program/program.h"

namespace tilewise::cpu {

/// Each instruction runs over this many bytes of values before the next starts.
inline constexpr int kRegisterBytes = 2048;

/// A float64 Program has packs of this many elements on every instruction set.
inline constexpr int kFloat64LaneCount = 8;

/// A value's location: scratch memory, or an operand's own elements. Sizes are in bytes.
struct Register {
  std::uint32_t offset = 0;
  std::uint16_t pack_stride = 0;  // 0 if the value is constant along a row.
  std::uint16_t row_gap = 0;      // Added to the address after each row.
  int operand = -1;               // -1 for scratch memory.
};

struct Instruction {
  ir::Node node;
  Register result;
  Register arguments[3];

  /// If set, `inner_opcode` takes the first two arguments, and `node` takes its result and the
  /// third. Each of the two is add, subtract or multiply.
  bool has_inner_operation = false;
  ir::Opcode inner_opcode{};
  bool is_inner_second = false;  // Whether the inner result is the second argument of `node`.
};

struct Bytecode {
  std::vector<Instruction> uniforms;   // Run once for each kernel call.
  std::vector<Instruction> row_loads;  // Run for each tile. Each fills one pack for each row.
  std::vector<Instruction> body;       // Run for each tile.
  std::size_t scratch_bytes = 0;
  bool writes_float32 = false;
};

/// `program` has been through decompose_for_cpu or decompose_for_float64.
Bytecode compile_bytecode(const ir::Program& program, Isa isa, OperandClasses classes = {});

/// This thread's memory for registers, aligned to a cache line.
std::byte* get_register_memory(std::size_t bytes);

}  // namespace tilewise::cpu
