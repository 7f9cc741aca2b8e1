// Each skeleton under the real NVRTC, with no GPU.
#include "engines/cuda/nvrtc.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "call/call.h"
#include "engines/cuda/copy_operator.h"
#include "engines/cuda/ptx.h"
#include "engines/cuda/source.h"
#include "kernels/program/describe.h"
#include "optimizers/ftrl_step.h"
#include "program/operations.h"
#include "program/parameters.h"
#include "program/trace_operator.h"
#include "tests/formulas/functions.h"
#include "tests/pass_formulas.h"
#include "tilewise/tilewise.h"

namespace tilewise::testing {
namespace {

using cuda::Skeleton;
using cuda::Variant;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

ir::Program make_program(const detail::Operator& op, DType dtype, DType state_dtype) {
  detail::PerOperand<DType> dtypes{};
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    dtypes[i] = op.operands[i].role == Role::state ? state_dtype : dtype;
  }
  const detail::ParamsBuffer params = detail::list_sample_params(op).front();
  return ir::make_program(ir::trace_operator(op, params.data(), dtypes.data()));
}

class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override try { cuda::Nvrtc::get(); } catch (const CudaError& error) {
    GTEST_SKIP() << error.what();
  }

  /// Also checks what holds for every kernel.
  static std::string compile(const ir::Program& program, const Variant& variant, int architecture) {
    std::string ptx =
        cuda::Nvrtc::get().compile_ptx(cuda::generate_source(program, variant), architecture);
    EXPECT_THAT(ptx, HasSubstr(std::string(".entry tilewise_") + get_name(variant.skeleton)));
    EXPECT_THAT(ptx, Not(HasSubstr(".local")));
    EXPECT_THAT(ptx, Not(ContainsRegex("\\.f64[ \t]+%")));
    return ptx;
  }
};

TEST_F(Nvrtc, DenseSkeletonsHaveWideAccesses) {
  const Variant variants[] = {
      {},
      {.skeleton = Skeleton::multi_tensor},
      {.skeleton = Skeleton::strided},
      {.skeleton = Skeleton::strided, .has_many_dims = true, .input_mask = 1}};
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const Variant& variant : variants) {
      SCOPED_TRACE(to_string(dtype) + ' ' + get_name(variant.skeleton));
      const std::string ptx =
          compile(make_program(pows_grad.get_operator(), dtype, dtype), variant, 90);
      EXPECT_THAT(ptx, ContainsRegex(R"(ld\.global\.(v4\.[bfu]32|v2\.[bu]64))"));
      EXPECT_THAT(ptx, ContainsRegex(R"(st\.global\.(v4\.[bfu]32|v2\.[bu]64))"));
      EXPECT_THAT(ptx, Not(ContainsRegex(R"((div|rem)\.[su](32|64))")));
    }
  }
}

TEST_F(Nvrtc, OptimizerStepCompilesInEverySkeleton) {
  const ir::Program program =
      make_program(detail::describe<ops::FtrlStep>("Ftrl"), DType::float16, DType::float32);
  const Variant variants[] = {{.skeleton = Skeleton::multi_tensor},
                              {.skeleton = Skeleton::strided,
                               .max_lane_count = 1,
                               .has_many_dims = true,
                               .has_wide_index = true},
                              {.skeleton = Skeleton::sparse, .max_lane_count = 1, .input_mask = 8},
                              {.skeleton = Skeleton::sparse,
                               .max_lane_count = 1,
                               .has_many_dims = true,
                               .has_wide_index = true,
                               .input_mask = 8}};
  for (const Variant& variant : variants) {
    SCOPED_TRACE(get_name(variant.skeleton));
    compile(program, variant, 80);
  }
}

TEST_F(Nvrtc, RandomNumbersAndABroadcastScaleKeepWideAccesses) {
  const PassFormula formula{"round", std::vector(3, kAllAxes), {kAllAxes}, 0, [](const Values& in) {
                              return Values{ir::record<ir::Value>(
                                  ir::Opcode::stochastic_round_to_bfloat16, in[0] * in[1], in[2])};
                            }};
  const auto pass =
      make_pass(formula, 1, {DType::bfloat16, DType::float32, ir::kRandomDType, DType::bfloat16});
  const std::string ptx =
      compile(pass->program, {.skeleton = Skeleton::multi_tensor, .input_mask = 2}, 90);
  EXPECT_THAT(ptx, ContainsRegex(R"(ld\.global\.(v4\.[bfu]32|v2\.[bu]64))"));
  EXPECT_THAT(ptx, ContainsRegex(R"(st\.global\.(v4\.[bfu]32|v2\.[bu]64))"));
}

TEST_F(Nvrtc, RowCopiesAndSumsOfSquaresCompile) {
  const ir::Program program =
      make_program(cuda::make_copy_operator("copy"), DType::bfloat16, DType::bfloat16);
  compile(program, {.skeleton = Skeleton::row_copy, .max_lane_count = 1, .input_mask = 1}, 75);
  const std::string ptx =
      cuda::Nvrtc::get().compile_ptx(cuda::generate_source(program, cuda::kSumSquaresVariant), 75);
  EXPECT_THAT(ptx, ContainsRegex(R"(ld\.global\.(v4\.[bfu]32|v2\.[bu]64))"));
  EXPECT_THAT(ptx, Not(ContainsRegex(R"(\.local|\s(atom|red)\.)")));
}

TEST_F(Nvrtc, EveryOperationOnNumbersCompiles) {
  constexpr ir::Type kNumber = ir::Type::number;
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const auto trace = std::make_unique_for_overwrite<ir::Trace>();
    {
      ir::Tracer tracer(*trace, ir::Tracer::Constants::slots);
      ir::NodeId id = tracer.record_load(0, dtype);
      for (const ir::Operation& operation : ir::get_operations()) {
        const auto& [result, argument_count, arguments] = operation.signature;
        const auto number_count = static_cast<std::size_t>(std::ranges::count(arguments, kNumber));
        if (operation.derivative == nullptr || is_shape_operation(operation.opcode) ||
            number_count != argument_count)
          continue;
        ir::Node node{operation.opcode, result};
        std::fill_n(node.fields.begin(), argument_count, id);
        id = tracer.record(node);
      }
      tracer.record_store(id, 1, dtype);
    }
    const std::string source = cuda::generate_source(ir::make_program(*trace), {});
    EXPECT_THAT(cuda::Nvrtc::get().compile_ptx(source, 90), HasSubstr(".entry"));
  }
}

TEST_F(Nvrtc, FunctionsCompileToMachineCodeOrNewestPtx) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    const ir::Program program =
        make_program(detail::describe<probes::ops::Functions>("functions"), dtype, dtype);
    const Variant variant{.skeleton = Skeleton::sparse, .max_lane_count = 1, .input_mask = 1};
    compile(program, variant, 75);
    const std::string source = cuda::generate_source(program, variant);
    EXPECT_THAT(cuda::Nvrtc::get().compile_image(source, 75), ::testing::StartsWith("\177ELF"));
    EXPECT_THAT(cuda::Nvrtc::get().compile_image(source, 500), HasSubstr(".target sm_"));
  }
}

TEST_F(Nvrtc, ReductionsCompileInEachModeAndPrecision) {
  const Variant variants[] = {{.skeleton = Skeleton::reduction,
                               .max_lane_count = 2,
                               .element_count = 4,
                               .row_mode = cuda::RowMode::streamed,
                               .reduces_columns = true},
                              {.skeleton = Skeleton::reduction,
                               .max_lane_count = 1,
                               .has_many_dims = true,
                               .has_wide_index = true,
                               .element_count = 4,
                               .row_mode = cuda::RowMode::split}};
  for (const ir::Precision precision : {ir::Precision::single, ir::Precision::float64}) {
    const DType dtype = precision == ir::Precision::single ? DType::bfloat16 : DType::float64;
    const auto pass = make_pass(kNormFormula, 2, repeat_dtype(kNormFormula, dtype), precision);
    std::string ptx = cuda::generate_ptx(*pass, "sm_90");
    EXPECT_THAT(ptx, ContainsRegex(R"(ld\.global\.(v4\.[bfu]32|v2\.[bfu]64))"));
    EXPECT_THAT(ptx, ContainsRegex(R"(st\.global\.(v4\.[bfu]32|v2\.[bfu]64))"));
    for (const Variant& variant : variants) {
      ptx += cuda::Nvrtc::get().compile_ptx(cuda::generate_source(pass->program, variant), 75);
    }
    EXPECT_THAT(ptx, HasSubstr("shfl.sync"));
    EXPECT_THAT(ptx, Not(ContainsRegex(R"(\.local|\s(atom|red)\.)")));
  }
}

TEST_F(Nvrtc, EveryOperationCompilesInEachPrecision) {
  const PassFormula formula = make_every_operation_formula();
  const std::vector dtypes = repeat_dtype(formula, DType::float64);
  // With this many operands and dimensions, the arguments are indirect.
  const Variant variant{.skeleton = Skeleton::strided, .max_lane_count = 1, .has_many_dims = true};
  for (const ir::Precision precision : {ir::Precision::single, ir::Precision::float64}) {
    const ir::Program program = make_pass(formula, 3, dtypes, precision)->program;
    EXPECT_TRUE(cuda::choose_geometry(program, variant).has_indirect_arguments);
    EXPECT_THAT(cuda::Nvrtc::get().compile_ptx(cuda::generate_source(program, variant), 80),
                HasSubstr(".entry tilewise_strided"));
  }
}

TEST_F(Nvrtc, UtilitiesCompileWithoutLocalMemory) {
  const std::string ptx = cuda::Nvrtc::get().compile_ptx(cuda::kUtilitySource, 75);
  EXPECT_THAT(ptx, HasSubstr(".entry tilewise_upload"));
  EXPECT_THAT(ptx, Not(HasSubstr(".local")));
}

}  // namespace
}  // namespace tilewise::testing
