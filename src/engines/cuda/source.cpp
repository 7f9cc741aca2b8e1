#include "engines/cuda/source.h"

#include <sstream>

#include "engines/cuda/row_stages.h"
#include "program/passes.h"
#include "program/statements.h"

namespace tilewise::cuda {
namespace {

using ir::Opcode;
using ir::Program;

constexpr std::pair<const char*, DType> kDTypeMasks[] = {
    {"kFloat16Mask", DType::float16}, {"kBfloat16Mask", DType::bfloat16},
    {"kFloat64Mask", DType::float64}, {"kBoolMask", DType::boolean},
    {"kInt8Mask", DType::int8},       {"kUint8Mask", DType::uint8},
    {"kInt16Mask", DType::int16},     {"kUint16Mask", DType::uint16},
    {"kInt32Mask", DType::int32},     {"kUint32Mask", DType::uint32},
    {"kInt64Mask", DType::int64},     {"kUint64Mask", DType::uint64},
    {"kRandomMask", ir::kRandomDType}};

bool is_float64(const Program& program) {
  return program.get_precision() == ir::Precision::float64;
}

std::string generate_body(const Program& program) {
  constexpr Opcode kOverridden[] = {Opcode::tanh,
                                    Opcode::biased_exp2,
                                    Opcode::over_cosh,
                                    Opcode::pow_of_sum,
                                    Opcode::pow1pm1,
                                    Opcode::sigmoid,
                                    Opcode::tanh_derivative,
                                    Opcode::sigmoid_derivative,
                                    Opcode::rsqrt,
                                    Opcode::floor,
                                    Opcode::ceil,
                                    Opcode::round};
  const Program decomposed =
      is_float64(program) ? decompose_for_float64(program) : decompose(program, kOverridden);
  return "  V* const values = element.values;\n" + generate_statements(decomposed, "  ");
}

void write_constant(std::ostream& source, const char* name, int value) {
  source << "inline constexpr int " << name << " = " << value << ";\n";
}

void write_mask(std::ostream& source, const char* name, UInt64 mask) {
  source << "inline constexpr UInt64 " << name << " = " << mask << "ULL;\n";
}

void write_program_constants(std::ostream& source, const Program& program) {
  const auto find_operands = [&](auto test) {
    UInt64 mask = 0;
    for (std::size_t i = 0; i < program.operands.size(); ++i) {
      if (test(program.operands[i])) mask |= UInt64{1} << i;
    }
    return mask;
  };
  source << "using V = " << (is_float64(program) ? "double" : "float") << ";\n";
  write_constant(source, "kOperandCount", static_cast<int>(program.operands.size()));
  write_constant(source, "kScalarWordCount", program.count_scalar_words());
  write_constant(source, "kWritesFloat32", program.get_precision() != ir::Precision::half);
  write_mask(source, "kReadMask", find_operands([](auto operand) { return operand.is_read; }));
  write_mask(source, "kWrittenMask",
             find_operands([](auto operand) { return operand.is_written; }));
  write_mask(source, "kSumMask", find_outputs(program, Opcode::reduce_sum));
  write_mask(source, "kMaxMask", find_outputs(program, Opcode::reduce_max));
  for (const auto& mask : kDTypeMasks) {
    write_mask(source, mask.first,
               find_operands([&](auto operand) { return operand.dtype == mask.second; }));
  }
}

void write_variant_constants(std::ostream& source, const Variant& variant,
                             const Geometry& geometry) {
  source << "using Index = " << (variant.has_wide_index ? "long long" : "int") << ";\n"
         << "inline constexpr auto kRowMode = RowMode(" << static_cast<int>(variant.row_mode)
         << ");\n";
  write_mask(source, "kInputMask", variant.input_mask);
  write_constant(source, "kReducesColumns", variant.reduces_columns);
  write_constant(source, "kLaneCount", geometry.lane_count);
  write_constant(source, "kElementCount", geometry.element_count);
  write_constant(source, "kCapacity", geometry.capacity);
  write_constant(source, "kHasIndirectArguments", geometry.has_indirect_arguments);
}

void write_formula(std::ostream& source, const Program& program) {
  constexpr const char* kParameters = "(Element& element, const Scalars& scalars) {\n";
  const std::optional<Program> expected = specialize_expected(program);
  if (!expected) {
    source << "static TILEWISE_DEVICE void compute" << kParameters << generate_body(program)
           << "}\n";
    return;
  }
  // The general case is out of line, so that unrolling does not repeat it.
  source << "static TILEWISE_OUT_OF_LINE Element compute_general"
         << "(Element element, const Scalars& scalars) {\n"
         << generate_body(program) << "  return element;\n}\n\n"
         << "static TILEWISE_DEVICE bool try_compute" << kParameters << generate_body(*expected)
         << "  return true;\n}\n\n"
         << "static TILEWISE_DEVICE void compute" << kParameters
         << "  if (!try_compute(element, scalars)) element = compute_general(element, scalars);\n"
         << "}\n";
}

void write_row_stage(std::ostream& source, const RowStages& stages, int stage) {
  const int begin = stages.find_first_reduction(stage);
  const int end = stages.find_first_reduction(stage + 1);
  source << "template <>\nstruct RowStage<" << stage << "> {\n"
         << "static constexpr int kBegin = " << begin << ", kEnd = " << end << ";\n"
         << "static TILEWISE_DEVICE bool is_max(int reduction) { return false";
  for (int reduction = begin; reduction < end; ++reduction) {
    if (stages.is_max(reduction)) source << " || reduction == " << reduction;
  }
  source << "; }\n";
  write_formula(source, stages.extract_program(stage));
  source << "};\n\n";
}

}  // namespace

std::string generate_source(const Program& program, const Variant& variant) {
  const RowStages stages(program);
  std::ostringstream source;
  source.imbue(std::locale::classic());
  source << "// Generated by Tilewise.\n#include \"kernels/cuda/arguments.h\"\n\n"
         << "namespace tilewise::cuda {\n";
  write_program_constants(source, program);
  write_constant(source, "kStageCount", stages.get_stage_count());
  write_constant(source, "kRowReductionCount", stages.get_reduction_count());
  write_variant_constants(source, variant, choose_geometry(program, variant));
  source << "}\n\n#include \"kernels/cuda/" << (is_float64(program) ? "float64" : "operations")
         << ".h\"\n\nnamespace tilewise::cuda {\n";
  for (int stage = 0; stage < stages.get_stage_count(); ++stage) {
    write_row_stage(source, stages, stage);
  }
  write_formula(source, stages.extract_program(stages.get_stage_count()));
  source << "}\n\n#include \"kernels/cuda/" << get_name(variant.skeleton) << ".h\"\n";
  return source.str();
}

}  // namespace tilewise::cuda
