// The kernel that runs any Bytecode.
#pragma once

#include "kernels/cpu/kernel.h"

namespace tilewise::cpu {

/// Defined in interpreter-inl.h, which is compiled for each instruction set.
template <Isa>
void interpret(const KernelCall& call);

/// For float64 precision, on every instruction set.
void interpret_float64(const KernelCall& call);

inline KernelFunction get_interpreter([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return interpret<Isa::avx512>;
  if (isa == Isa::avx2) return interpret<Isa::avx2>;
#endif
  return interpret<Isa::baseline>;
}

}  // namespace tilewise::cpu
