// A pass's stages with their kernels, which are cached for the process.
#pragma once

#include <memory>

#include "engines/cpu/bytecode.h"
#include "engines/cpu/jit.h"
#include "engines/cpu/stages.h"
#include "engines/cpu/tile_functions.h"

namespace tilewise::cpu {

struct StageKernel {
  /// `jit_table` is that of the pass, or null.
  KernelFunction get_function(const KernelTable* jit_table) const {
    return jit_index >= 0 && jit_table != nullptr ? jit_table->kernels[jit_index].function
                                                  : function;
  }

  Bytecode bytecode;
  KernelFunction function;  // Precompiled, or else the interpreter.
  int jit_index = -1;       // Its index in the JIT's table, or -1 if it is precompiled.
};

struct CompiledPass : StagedPass {
  CompiledPass(const ir::Pass& pass, const LayoutClass& layout_class, Isa isa);

  ir::Precision precision;
  const TileFunctions& functions;
  std::vector<StageKernel> kernels;       // For each Program.
  bool is_precompiled = true;             // Whether every kernel is.
  std::unique_ptr<JitKernel> jit_kernel;  // For the others. Null if they stay interpreted.
};

/// Throws ValueError if TILEWISE_JIT is invalid.
const CompiledPass& find_compiled_pass(const ir::Pass& pass, LayoutClass layout_class, Isa isa);

}  // namespace tilewise::cpu
