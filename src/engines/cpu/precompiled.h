// The process's precompiled kernels, which serve every equal Program.
#pragma once

#include "kernels/cpu/kernel.h"
#include "program/program.h"

namespace tilewise::cpu {

/// Searches the tables given to register_kernels. Null if none has the kernel.
KernelFunction find_precompiled(const ir::Program& program, int row_input_count, Isa isa);

/// How many of this thread's passes and dense calls needed a kernel that is not precompiled.
inline thread_local constinit std::int64_t precompiled_miss_count = 0;

}  // namespace tilewise::cpu
