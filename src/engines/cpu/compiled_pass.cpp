#include "engines/cpu/compiled_pass.h"

#include "append_only_list.h"
#include "engines/cpu/engine.h"
#include "engines/cpu/interpreter.h"
#include "engines/cpu/precompiled.h"
#include "jit/settings.h"
#include "program/passes.h"
#include "throw_error.h"

namespace tilewise::cpu {

CompiledPass::CompiledPass(const ir::Pass& pass, const LayoutClass& layout_class, Isa isa)
    : StagedPass(split_into_stages(pass, layout_class)),
      precision(pass.program.get_precision()),
      functions(precision == ir::Precision::float64 ? get_tile_functions<double>(isa)
                                                    : get_tile_functions<float>(isa)) {
  const bool is_float64 = precision == ir::Precision::float64;
  const auto decompose = is_float64 ? ir::decompose_for_float64 : decompose_for_cpu;
  std::vector<ir::Program> missing_programs;
  std::vector<OperandClasses> missing_classes;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    const OperandClasses classes = operand_classes[i];
    kernels.push_back({compile_bytecode(decompose(programs[i]), isa, classes),
                       find_precompiled(programs[i], classes.row_input_count, isa)});
    StageKernel& kernel = kernels.back();
    if (kernel.function != nullptr) continue;
    kernel.function = is_float64 ? interpret_float64 : get_interpreter(isa);
    kernel.jit_index = static_cast<int>(missing_programs.size());
    missing_programs.push_back(programs[i]);
    missing_classes.push_back(classes);
  }
  is_precompiled = missing_programs.empty();
  if (is_precompiled || is_float64 || jit::get_mode() == jit::Mode::off) return;
  if (is_too_large_to_compile(missing_programs)) return;
  jit_kernel = std::make_unique<JitKernel>(
      generate_source(missing_programs, kJitTableName, missing_classes), isa);
}

const CompiledPass& find_compiled_pass(const ir::Pass& pass, LayoutClass layout_class, Isa isa) {
  struct Entry {
    int pass_id;
    Isa isa;
    LayoutClass layout_class;
    CompiledPass compiled;
  };
  static constinit std::array<detail::AppendOnlyList<Entry>, 4096> buckets{};
  const auto is_match = [&](const Entry& entry) {
    return entry.pass_id == pass.id && entry.isa == isa && entry.layout_class == layout_class;
  };
  const auto make_entry = [&] {
    return Entry{pass.id, isa, layout_class, {pass, layout_class, isa}};
  };
  const CompiledPass& compiled =
      buckets[pass.id % buckets.size()].find_or_insert(is_match, make_entry).compiled;
  if (!compiled.is_precompiled) ++precompiled_miss_count;
  return compiled;
}

std::string generate_source(const ir::Pass& pass, const std::string& table_name) {
  if (pass.program.get_precision() == ir::Precision::float64) {
    detail::throw_error<ValueError>(
        pass.name, "float64 arithmetic is interpreted on the CPU, so it has no C++ kernel");
  }
  const StagedPass staged = split_into_stages(pass, get_default_layout_class(pass));
  return generate_source(staged.programs, table_name, staged.operand_classes);
}

}  // namespace tilewise::cpu
