// The tracer, the passes and the parameter schema.
#include "program/program.h"

#include "engines/cpu/interpreter.h"
#include "engines/cpu/job.h"
#include "kernels/program/describe.h"
#include "optimizers/ftrl_step.h"
#include "probes.h"
#include "program/operations.h"
#include "program/parameters.h"
#include "program/passes.h"
#include "program/text.h"
#include "program/trace_operator.h"
#include "tests/support.h"

namespace tilewise::testing {
namespace {

using ir::Opcode;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

detail::PerOperand<DType> repeat_dtype(DType dtype) {
  detail::PerOperand<DType> dtypes{};
  dtypes.fill(dtype);
  return dtypes;
}

ir::Program trace_program(const detail::Operator& op, const void* params) {
  return make_program(ir::trace_operator(op, params, repeat_dtype(DType::float32).data()));
}

template <class F>
std::string trace_text(const F& function, const typename F::Params& params) {
  return to_text(trace_program(function.get_operator(), &params));
}

std::int64_t count_nodes(const ir::Program& program, Opcode opcode) {
  return std::ranges::count(program.nodes, opcode, &ir::Node::opcode);
}

}  // namespace

TEST(Program, TextFormIsVersioned) {
  EXPECT_EQ(trace_text(pows, {1.7f}),
            "tilewise program 2\n"
            "operand 0 float32 read\n"
            "operand 1 float32 written\n"
            "%0 = load operand 0\n"
            "%1 = exponent slot 0\n"
            "%2 = pow %0 %1\n"
            "store %2 operand 1\n");
}

TEST(Program, DependsOnBranchesButNotOnScalarValues) {
  EXPECT_EQ(trace_text(apply_ftrl, {.lr = 1}), trace_text(apply_ftrl, {.lr = 0.1f, .l1 = 2}));
  EXPECT_EQ(trace_text(pows, {1.7f}), trace_text(pows, {-5}));
  EXPECT_NE(trace_text(pows, {1.7f}), trace_text(pows, {2}));
}

TEST(Program, DecompositionLeavesOnlyPrimitives) {
  const NoParams params;
  const ir::Program program = trace_program(probes::functions.get_operator(), &params);
  ASSERT_EQ(count_nodes(program, Opcode::tanh), 1);
  for (const ir::Node& node : decompose(program, {}).nodes) {
    EXPECT_EQ(get_operation(node.opcode).decomposition, nullptr) << get_operation(node.opcode).name;
  }
  EXPECT_EQ(count_nodes(decompose(program, std::array{Opcode::tanh}), Opcode::tanh), 1);
}

TEST(Program, ExpectedPathOmitsTheSpecialCases) {
  const ir::Program program =
      trace_program(detail::describe<ops::FtrlStep>("ftrl_step"), &ops::FtrlStep::samples[0]);
  const ir::Program expected = specialize_expected(program).value_or(program);
  EXPECT_EQ(count_nodes(program, Opcode::sqrt), 2);
  EXPECT_EQ(count_nodes(expected, Opcode::sqrt), 1);
  EXPECT_EQ(count_nodes(expected, Opcode::require), 1);
  EXPECT_EQ(count_nodes(expected, Opcode::logical_or), 0);
}

TEST(Program, EverySampleOfABuiltInIsPrecompiled) {
#ifdef __x86_64__
  if (instruction_set() == Isa::baseline) GTEST_SKIP() << "SSE2 is interpreted";
#endif
  const auto check = [](const detail::Operator& op) {
    for (const detail::ParamsBuffer& params : list_sample_params(op)) {
      for (const DType dtype : kFloatDTypes) {
        EXPECT_NE(cpu::make_job(op, params.data(), repeat_dtype(dtype)).kernel.function,
                  cpu::get_interpreter(instruction_set()))
            << op.name;
      }
    }
  };
  std::apply([&](const auto&... functions) { (check(functions.get_operator()), ...); }, operators);
}

TEST(Program, ParametersKeepTheirTypes) {
  std::vector<float> x{0x1p40f}, out(1);
  probes::typed_parameters(x, {true, 1 - 0x1p-40, 3, (std::int64_t{1} << 60) + 1}, out);
  EXPECT_EQ(out[0], -(1 + 7) * 8);
  EXPECT_THAT(
      [&] {
        probes::typed_parameters(x, {false, 0.5, -2, 0}, out);
      },
      ThrowsMessage<ValueError>(HasSubstr("doublings is -2 but must be")));
  std::vector<bool> has_default;
  for (const auto& parameter : probes::typed_parameters.get_operator().parameters) {
    has_default.push_back(parameter.has_default);
  }
  EXPECT_THAT(has_default, ElementsAre(true, true, false, true));
}

TEST(Program, InvalidFormulaChangesNothing) {
  std::vector<float> x{1}, out{5};
  EXPECT_THAT(
      [&] {
        probes::typed_parameters(x, {false, 0.5, 0, -1}, out);
      },
      ThrowsMessage<CompileError>(HasSubstr("never writes the output out")));
  EXPECT_THAT(
      [&] {
        probes::typed_parameters(x, {false, 0.5, 1 << 30, 0}, out);
      },
      ThrowsMessage<CompileError>(HasSubstr("at most 2^20 operations")));
  EXPECT_EQ(out[0], 5);
  probes::typed_parameters(x, {false, 0.5, 60000, 0}, out);
  EXPECT_EQ(out[0], kInfinity);
}

}  // namespace tilewise::testing
