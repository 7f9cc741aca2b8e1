// Choosing the code that runs a traced formula: a precompiled kernel, the JIT or the interpreter.
#pragma once

#include "engines/cpu/jit.h"
#include "engines/cpu/source.h"

namespace tilewise::cpu {

class CacheEntry;

struct Kernel {
  KernelFunction function;
  const Bytecode* bytecode;
  int lane_count;
  CacheEntry* entry;
};

/// For the instruction set in use. Throws ValueError if TILEWISE_JIT is invalid.
Kernel find_kernel(const ir::Trace& trace);

/// The strided kernel of the same Program, or null if the JIT is off or the Program is too large.
JitKernel* find_strided_kernel(const Kernel& kernel, OperandSet packed_operands);

}  // namespace tilewise::cpu
