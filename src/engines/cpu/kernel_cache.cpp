#include "engines/cpu/kernel_cache.h"

#include <memory>

#include "engines/cpu/bytecode.h"
#include "engines/cpu/interpreter.h"
#include "engines/cpu/precompiled.h"
#include "jit/settings.h"
#include "program/program_cache.h"

namespace tilewise::cpu {

struct TimedBytecode : Bytecode {
  KernelFunction interpreter;
  std::unique_ptr<JitKernel> jit_kernel{};  // Null if the JIT is off or is not needed.
};

namespace {

/// The function of a kernel that the background JIT has yet to compile.
void interpret_and_time(const KernelCall& call) {
  const auto& bytecode = static_cast<const TimedBytecode&>(*call.bytecode);
  const JitKernel::FallbackTimer timer(*bytecode.jit_kernel);
  bytecode.interpreter(call);
}

}  // namespace

/// One Program's kernels for one instruction set.
class CacheEntry {
 public:
  CacheEntry(const ir::Trace& trace, Isa isa)
      : program_(make_program(trace)),
        isa_(isa),
        is_compilable_(!is_too_large_to_compile({&program_, 1})),
        precompiled_(find_precompiled(program_, 0, isa)),
        bytecode_{compile_bytecode(decompose_for_cpu(program_), isa), get_interpreter(isa)} {
    if (jit::get_mode() != jit::Mode::off && precompiled_ == nullptr && is_compilable_) {
      bytecode_.jit_kernel =
          std::make_unique<JitKernel>(generate_source({&program_, 1}, kJitTableName), isa);
    }
  }

  Kernel get_kernel() { return {get_function(), &bytecode_, get_lane_count(isa_), this}; }

  bool is_compilable() const { return is_compilable_; }

  JitKernel& find_strided_kernel(OperandSet packed_operands) {
    return strided_kernels_
        .find_or_insert(
            [&](const StridedKernel& entry) { return entry.packed_operands == packed_operands; },
            [&] {
              const std::string source =
                  generate_strided_source(program_, packed_operands, kJitTableName);
              return StridedKernel{packed_operands, {source, isa_}};
            })
        .kernel;
  }

 private:
  struct StridedKernel {
    OperandSet packed_operands;
    JitKernel kernel;
  };

  KernelFunction get_function() const {
    if (precompiled_ != nullptr) return precompiled_;
    ++precompiled_miss_count;
    JitKernel* const jit_kernel = bytecode_.jit_kernel.get();
    if (jit_kernel == nullptr) return bytecode_.interpreter;
    if (const KernelFunction compiled = jit_kernel->get_function()) return compiled;
    return jit_kernel->is_pending() ? interpret_and_time : bytecode_.interpreter;
  }

  ir::Program program_;
  Isa isa_;
  bool is_compilable_;
  KernelFunction precompiled_;
  TimedBytecode bytecode_;
  detail::AppendOnlyList<StridedKernel> strided_kernels_;
};

Kernel find_kernel(const ir::Trace& trace) {
  static constinit ir::ProgramCache<CacheEntry> cache;
  const Isa isa = instruction_set();
  return cache.find_or_insert(trace, static_cast<int>(isa), trace, isa).get_kernel();
}

JitKernel* find_strided_kernel(const Kernel& kernel, OperandSet packed_operands) {
  if (jit::get_mode() == jit::Mode::off || !kernel.entry->is_compilable()) return nullptr;
  return &kernel.entry->find_strided_kernel(packed_operands);
}

}  // namespace tilewise::cpu
