#include "engines/cpu/precompiled.h"

#include "append_only_list.h"
#include "program/text.h"

namespace tilewise::cpu {
namespace {

constinit detail::AppendOnlyList<const KernelTable*> registered_tables;

KernelFunction find_in_table(const KernelTable& table, const std::string& text,
                             int row_input_count) {
  for (const PrecompiledKernel* kernel = table.kernels; kernel->program != nullptr; ++kernel) {
    if (kernel->row_input_count == row_input_count && kernel->program == text) {
      return kernel->function;
    }
  }
  return nullptr;
}

}  // namespace

void register_kernels(const KernelTable& table) {
  registered_tables.find_or_insert([&](const KernelTable* entry) { return entry == &table; },
                                   [&] { return &table; });
}

KernelFunction find_precompiled(const ir::Program& program, int row_input_count, Isa isa) {
  const std::string text = to_text(program);
  KernelFunction function = nullptr;
  registered_tables.find([&](const KernelTable* table) {
    if (table->isa == isa) function = find_in_table(*table, text, row_input_count);
    return function != nullptr;
  });
  return function;
}

}  // namespace tilewise::cpu
