#include "engines/cpu/source.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "program/passes.h"
#include "program/statements.h"
#include "program/text.h"

namespace tilewise::cpu {
namespace {

using ir::Opcode;
using ir::Program;

bool is_bfloat16_rounding(const ir::Node& node) {
  return node.opcode == Opcode::stochastic_round_to_bfloat16;
}

/// Whether random inputs serve only to round values that are then only stored to bfloat16 outputs.
/// The kernel then adds integer noise to those values and truncates them as it stores them, which
/// takes a fifth fewer instructions for Adam.
bool rounds_in_stores(const Program& program) {
  const auto is_random = [&](ir::NodeId id) {
    const ir::Node& node = program.nodes[id];
    return node.opcode == Opcode::load && get_dtype(node) == ir::kRandomDType;
  };
  return std::ranges::all_of(program.nodes, [&](const ir::Node& node) {
    if (is_bfloat16_rounding(node)) {
      const ir::NodeId value = node.fields[0];
      return is_random(node.fields[1]) && !is_random(value) &&
             !is_bfloat16_rounding(program.nodes[value]);
    }
    const bool can_truncate = node.opcode == Opcode::store && get_dtype(node) == DType::bfloat16 &&
                              !program.operands[get_operand(node)].is_read;
    return std::ranges::none_of(get_arguments(node), [&](ir::NodeId id) {
      return is_random(id) || (is_bfloat16_rounding(program.nodes[id]) && !can_truncate);
    });
  });
}

/// A Program, less the stochastic roundings that its stores do.
struct KernelFormula {
  explicit KernelFormula(const Program& original) : program(original) {
    if (!rounds_in_stores(original)) return;
    random_form = "RandomForm::noise";
    for (ir::Node& node : program.nodes) {
      if (node.opcode != Opcode::store || !is_bfloat16_rounding(original.nodes[node.fields[0]]))
        continue;
      const auto& arguments = original.nodes[node.fields[0]].fields;
      noise_inputs[get_operand(node)] = get_operand(original.nodes[arguments[1]]);
      node.fields[0] = arguments[0];
    }
  }

  Program program;
  std::string random_form = "RandomForm::uniform";
  std::map<int, int> noise_inputs;  // For each truncated output, its random input.
};

/// Moves each store to just after its value, but after every `require`. That frees the value's
/// registers, and gives the processor work to overlap with a later division.
Program hoist_stores(const Program& program) {
  const auto& nodes = program.nodes;
  ir::NodeId last_require = 0;
  std::multimap<ir::NodeId, ir::NodeId> order;  // From a position to the nodes there.
  for (ir::NodeId id = 0; id < nodes.size(); ++id) {
    if (nodes[id].opcode == Opcode::require) last_require = id;
    const bool is_store = nodes[id].opcode == Opcode::store;
    order.emplace(is_store ? std::max(nodes[id].fields[0], last_require) : id, id);
  }
  Program result{program.operands, {}};
  std::vector<ir::NodeId> new_ids(nodes.size());
  for (const auto& [position, id] : order) {
    new_ids[id] = result.nodes.size();
    for (ir::NodeId& argument : get_arguments(result.nodes.emplace_back(nodes[id]))) {
      argument = new_ids[argument];
    }
  }
  return result;
}

void write_formula(std::ostream& source, const KernelFormula& formula, std::size_t index) {
  constexpr const char* kParameters =
      "([[maybe_unused]] const V* values, [[maybe_unused]] const Word* scalars, auto write) {\n";
  const Program& program = formula.program;
  const auto format_store = [&](int operand, std::string value) {
    if (const auto input = formula.noise_inputs.find(operand);
        input != formula.noise_inputs.end()) {
      value = "add_noise(" + value + ", values[" + std::to_string(input->second) + "])";
    }
    return "write(OperandIndex<" + std::to_string(operand) + ">(), " + value + ')';
  };
  const auto write_body = [&](const Program& variant) {
    source << generate_statements(hoist_stores(decompose_for_cpu(variant)), "    ", format_store);
  };
  source << "struct Formula" << index << " {\n"
         << "  using V = Floats<Precision::"
         << (program.get_precision() == ir::Precision::half ? "half" : "single")
         << ">;\n  static constexpr int kScalarWordCount = " << program.count_scalar_words()
         << ";\n\n  TILEWISE_INLINE static void compute" << kParameters;
  write_body(program);
  source << "  }\n";
  if (const auto expected = specialize_expected(program)) {
    source << "\n  TILEWISE_INLINE static bool try_compute" << kParameters;
    write_body(*expected);
    source << "    return true;\n  }\n";
  }
  source << "};\n\n";
}

/// The template arguments that every kind of access to memory has.
std::string format_access(const KernelFormula& formula, int index, bool is_interleaved) {
  const ir::ProgramOperand& operand = formula.program.operands[index];
  std::string element = operand.dtype == DType::float32 ? "float" : to_string(operand.dtype);
  if (is_interleaved) element = "Interleaved";
  if (formula.noise_inputs.contains(index)) element = "Truncated<" + element + '>';
  return element + (operand.is_read ? ", true" : ", false");
}

/// format_kernel(formula, index) gives the function and the row input count of a PrecompiledKernel.
template <class FormatKernel>
std::string generate_file(std::span<const Program> programs, const std::string& table_name,
                          const char* loop_header, FormatKernel format_kernel) {
  std::ostringstream source;
  source.imbue(std::locale::classic());
  // With quotes, the JIT's compiler would search the current directory first.
  source << "// Generated by Tilewise.\n#include <kernels/cpu/" << loop_header << ">\n\n"
         << "namespace tilewise::cpu::TILEWISE_ISA {\nnamespace {\n\n";
  const std::vector<KernelFormula> formulas(programs.begin(), programs.end());
  for (std::size_t i = 0; i < programs.size(); ++i) write_formula(source, formulas[i], i);
  source << "constexpr PrecompiledKernel kKernels[] = {\n";
  for (std::size_t i = 0; i < programs.size(); ++i) {
    source << "{R\"(" << to_text(programs[i]) << ")\",\n " << format_kernel(formulas[i], i)
           << "},\n";
  }
  source << "{nullptr, nullptr, 0}};\n\n}  // namespace\n\n"
         << "extern \"C\" const KernelTable HWY_CONCAT(" << table_name
         << "_, TILEWISE_ISA){Isa::TILEWISE_ISA, kKernels};\n\n"
            "}  // namespace tilewise::cpu::TILEWISE_ISA\n";
  return source.str();
}

}  // namespace

Program decompose_for_cpu(const Program& program) {
  constexpr Opcode kOverridden[] = {Opcode::neg_mul_add,
                                    Opcode::fused_mul_add,
                                    Opcode::biased_exp2,
                                    Opcode::clamp_to_scalars,
                                    Opcode::signbit,
                                    Opcode::rough_sqrt,
                                    Opcode::inverse_square,
                                    Opcode::over_cosh,
                                    Opcode::pow,
                                    Opcode::pow_of_sum,
                                    Opcode::pow1pm1,
                                    Opcode::tanh,
                                    Opcode::sigmoid,
                                    Opcode::tanh_derivative,
                                    Opcode::sigmoid_derivative,
                                    Opcode::floor,
                                    Opcode::ceil,
                                    Opcode::round,
                                    Opcode::rough_round_to_bfloat16};
  return decompose(program, kOverridden);
}

int estimate_cost(const ir::Node& node) {
  constexpr int kDivisionCost = 4;
  constexpr int kFunctionCost = 25;
  if (get_arguments(node).empty()) return 0;
  if (node.opcode >= Opcode::exp) return kFunctionCost;
  return node.opcode == Opcode::divide || node.opcode >= Opcode::sqrt ? kDivisionCost : 1;
}

bool is_too_large_to_compile(std::span<const Program> programs) {
  constexpr std::size_t kMaxCost = 450;  // Compile time grows faster than the cost.
  constexpr std::size_t kOperandCost = 3;
  std::size_t cost = 0;
  for (const Program& program : programs) {
    cost += program.operands.size() * kOperandCost;
    for (const ir::Node& node : program.nodes) cost += estimate_cost(node);
  }
  return cost > kMaxCost;
}

std::string generate_source(std::span<const Program> programs, const std::string& table_name,
                            std::span<const OperandClasses> classes) {
  const auto format_kernel = [&](const KernelFormula& formula, std::size_t index) {
    const int row_input_count = classes.empty() ? 0 : classes[index].row_input_count;
    const Program& program = programs[index];
    const bool is_interleaved =
        std::ranges::all_of(std::span(program.operands).subspan(row_input_count), [](auto operand) {
          return operand.dtype == DType::bfloat16 || operand.dtype == ir::kRandomDType;
        });
    std::string kernel = "kKernel<Formula" + std::to_string(index);
    for (int i = 0; i < std::ssize(program.operands); ++i) {
      if (i < row_input_count) {
        kernel += ", RowAccess";
      } else if (program.operands[i].dtype == ir::kRandomDType) {
        kernel +=
            ", RandomAccess<" + formula.random_form + (is_interleaved ? ", true>" : ", false>");
      } else {
        kernel += ", Access<" + format_access(formula, i, is_interleaved) + '>';
      }
    }
    return kernel + ">, " + std::to_string(row_input_count);
  };
  return generate_file(programs, table_name, "loop-inl.h", format_kernel);
}

std::string generate_strided_source(const Program& program, OperandSet packed_operands,
                                    const std::string& table_name) {
  const auto format_kernel = [&](const KernelFormula& formula, std::size_t) {
    std::string kernel = "kStridedKernel<Formula0";
    for (int i = 0; i < std::ssize(program.operands); ++i) {
      if (program.operands[i].dtype == ir::kRandomDType) {
        kernel += ", StridedRandomAccess<" + formula.random_form + '>';
      } else {
        kernel += ", StridedAccess<" + format_access(formula, i, false) +
                  (packed_operands[i] ? ", true>" : ", false>");
      }
    }
    return kernel + ">, 0";
  };
  return generate_file({&program, 1}, table_name, "strided_loop-inl.h", format_kernel);
}

}  // namespace tilewise::cpu
