// Compiled kernels give the interpreter's bits.
#include "engines/cpu/jit.h"

#include "engines/cpu/bytecode.h"
#include "engines/cpu/interpreter.h"
#include "engines/cpu/job.h"
#include "jit/settings.h"
#include "probes.h"
#include "program/text.h"
#include "tests/pass_formulas.h"
#include "tests/random_program.h"
#include "tests/rounding_support.h"

namespace tilewise::testing {
namespace {

/// Together, the Programs have every operation twice.
std::vector<RandomProgram> make_random_programs(std::mt19937& rng) {
  constexpr std::size_t kOperationsPerProgram = 6;
  std::vector<ir::Opcode> opcodes;
  for (const ir::Operation& operation : ir::get_operations()) {
    if (RandomProgram::can_record(operation)) opcodes.insert(opcodes.end(), 2, operation.opcode);
  }
  std::shuffle(opcodes.begin(), opcodes.end(), rng);
  std::vector<RandomProgram> programs;
  for (std::span rest(opcodes); !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kOperationsPerProgram);
    programs.emplace_back(rest.first(count), rng);
    rest = rest.subspan(count);
  }
  return programs;
}

Arrays run_function(cpu::KernelFunction function, const RandomProgram& formula, Isa isa,
                    Arrays arrays) {
  const cpu::Bytecode bytecode =
      cpu::compile_bytecode(cpu::decompose_for_cpu(formula.program), isa);
  const cpu::Job job{RandomProgram::kOperands,
                     {function, &bytecode, cpu::get_lane_count(isa), nullptr},
                     formula.scalars.data(),
                     formula.dtypes};
  std::vector<std::byte*> data;
  for (const Array& array : arrays) data.push_back(array.address());
  cpu::run_consecutive(job, data.data(), arrays[0].size(), cpu::CachePolicy::cached);
  return arrays;
}

}  // namespace

TILEWISE_SUITE(Jit, kEachIsa);

TEST_P(Jit, RandomProgramsMatchTheInterpreter) {
  const Isa isa = GetParam().isa;
  const std::vector<RandomProgram> formulas = make_random_programs(rng);
  std::vector<ir::Program> programs;
  programs.reserve(formulas.size());
  for (const RandomProgram& formula : formulas) programs.push_back(formula.program);
  const cpu::KernelTable table =
      cpu::compile_kernels(cpu::generate_source(programs, cpu::kJitTableName), isa);

  const OperatorTestCase source_of_values = make_test_case("softshrink", {});
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    Arrays arrays;
    for (const ir::ProgramOperand& operand : programs[i].operands) {
      arrays.push_back(make_sweep_arrays(source_of_values, {operand.dtype}, 20011, rng)[0]);
    }
    EXPECT_TRUE(are_identical(run_function(table.kernels[i].function, formulas[i], isa, arrays),
                              run_function(cpu::get_interpreter(isa), formulas[i], isa, arrays)))
        << to_text(programs[i]);
  }
}

TEST_P(Jit, StochasticRoundingIsExact) {
  const Isa isa = GetParam().isa;
  const RoundingPass roundings[] = {{DType::bfloat16, ir::kRandomDType, DType::bfloat16},
                                    {DType::float32, ir::kRandomDType, DType::bfloat16},
                                    {DType::float32, ir::kRandomDType, DType::float16}};
  std::vector<ir::Program> programs;
  for (const RoundingPass& rounding : roundings) programs.push_back(rounding.pass->program);
  const cpu::KernelTable table =
      cpu::compile_kernels(cpu::generate_source(programs, cpu::kJitTableName), isa);

  const auto scalar = std::bit_cast<ir::Word>(static_cast<float>(kScalarValue));
  for (std::size_t i = 0; i < programs.size(); ++i) {
    const RoundingPass& rounding = roundings[i];
    cpu::Job job{rounding.pass->operands,
                 {table.kernels[i].function, nullptr, cpu::get_lane_count(isa), nullptr},
                 &scalar,
                 {}};
    std::ranges::copy(rounding.dtypes, job.dtypes.begin());
    for (const bool is_channels_last : {false, true}) {
      PassOperands operands = rounding.make_operands({3, 301, 9}, false, rng);
      std::vector<TensorView>& views = operands.views;
      if (is_channels_last) set_channels_last(views);
      if (views[0].dtype() == DType::float32) write_extreme_values(views[0], rng);
      const std::array<const TensorView*, 4> tensors{&views[0], &views[1], &views[2], &views[3]};
      detail::Layout layout(tensors);
      cpu::run_strided(job, layout);
      EXPECT_TRUE(has_exact_roundings(views)) << to_text(programs[i]);
    }
  }
}

TEST_P(Jit, StridedKernelsGenerateRandomNumbers) {
  const RoundingPass rounding(DType::bfloat16, ir::kRandomDType, DType::bfloat16);
  PassOperands operands = rounding.make_operands({5, 21, 9}, false, rng);
  run_pass(*rounding.pass, operands.views);  // The dense kernel then stays interpreted.
  set_channels_last(operands.views);
  jit::set_default_mode(jit::Mode::wait);
  ::testing::internal::CaptureStderr();
  run_pass(*rounding.pass, operands.views);
  jit::set_default_mode(jit::Mode::off);
  ASSERT_EQ(::testing::internal::GetCapturedStderr(), "");  // A failed compilation warns.
  EXPECT_TRUE(has_exact_roundings(operands.views));
}

TEST_P(Jit, PassStagesMatchTheInterpreter) {
  const auto dtypes = repeat_dtype(kNormFormula, DType::bfloat16);
  const auto interpreted = make_pass(kNormFormula, 2, dtypes);
  const auto compiled = make_pass(kNormFormula, 2, dtypes);
  for (const Shape& shape : {Shape{70, 128}, Shape{5, 4200}}) {
    std::mt19937 rng_copy = rng;
    const PassOperands expected(*interpreted, shape, dtypes, false, rng_copy);
    const PassOperands actual(*compiled, shape, dtypes, false, rng);
    run_pass(*interpreted, expected.views);
    jit::set_default_mode(jit::Mode::wait);
    ::testing::internal::CaptureStderr();
    run_pass(*compiled, actual.views);
    jit::set_default_mode(jit::Mode::off);
    ASSERT_EQ(::testing::internal::GetCapturedStderr(), "");  // A failed compilation warns.
    ASSERT_TRUE(actual.storage == expected.storage) << ::testing::PrintToString(shape);
  }
}

TEST_P(Jit, StridedKernelsMatchStagedCalls) {
  struct Configuration {
    DTypes dtypes;
    std::array<std::int64_t, 3> column_strides;
  };
  constexpr Configuration kConfigurations[] = {{{DType::float16}, {1, 1, 1}},
                                               {{DType::bfloat16}, {2, 1, -3}},
                                               {{DType::float16, DType::float32}, {1, 3, 0}}};
  const Shape shapes[] = {{4, 16}, {7, 17}, {3500, 20}, {9, 255}, {3, 257}, {1, 65536 + 5}};
  for (const Configuration& configuration : kConfigurations) {
    for (const Shape& shape : shapes) {
      const std::int64_t row_stride = 3 * shape[1] + 1;
      Arrays staged;
      for (const DType dtype :
           {configuration.dtypes.state, configuration.dtypes.state, configuration.dtypes.main}) {
        staged.push_back(make_test_case("softshrink", {})
                             .make_typical_arrays({dtype}, shape[0] * row_stride, rng)[0]);
      }
      const Arrays in_place = staged;
      const auto run = [&](const Arrays& arrays, jit::Mode mode) {
        const auto make_view = [&](int k) {
          const std::int64_t stride = configuration.column_strides[k];
          return arrays[k].view(shape, {row_stride, stride}, stride < 0 ? row_stride - 1 : 0);
        };
        jit::set_default_mode(mode);
        probes::running_mean(make_view(0), make_view(1), make_view(2), {0.25f});
        jit::set_default_mode(jit::Mode::off);
      };
      run(staged, jit::Mode::off);
      ::testing::internal::CaptureStderr();
      run(in_place, jit::Mode::wait);
      ASSERT_EQ(::testing::internal::GetCapturedStderr(), "");  // A failed compilation warns.
      ASSERT_TRUE(are_identical(in_place, staged)) << ::testing::PrintToString(shape);
    }
  }
}

}  // namespace tilewise::testing
