// Each path of the CUDA engine's passes. A kernel costs a compilation, so the cases share them.
#include <sys/mman.h>

#include "engines/cuda/engine.h"
#include "engines/cuda/reduction_plan.h"
#include "tests/cuda/driver_fixture.h"
#include "tests/pass_formulas.h"

namespace tilewise::testing {
namespace {

using cuda::RowMode;
using ir::Precision;
using ir::Value;
using ::testing::Each;

/// A pass whose operands all have one dtype, and random inputs for it.
struct PassCall {
  PassCall(const PassFormula& formula, const Shape& shape, DType dtype, std::mt19937& rng,
           bool has_random_strides = false)
      : pass(make_pass(formula, shape.size(), repeat_dtype(formula, dtype),
                       dtype == DType::float64 ? Precision::float64 : Precision::single)),
        operands(*pass, shape, repeat_dtype(formula, dtype), has_random_strides, rng) {}

  cuda::ReductionPlan make_plan() const { return {*pass, list_pointers(operands.views)}; }

  static std::vector<const TensorView*> list_pointers(const std::vector<TensorView>& views) {
    std::vector<const TensorView*> pointers;
    pointers.reserve(views.size());
    for (const TensorView& view : views) pointers.push_back(&view);
    return pointers;
  }

  std::unique_ptr<ir::Pass> pass;
  PassOperands operands;
};

}  // namespace

TILEWISE_SUITE(CudaPasses, kCudaTargets);

TEST_P(CudaPasses, RowsMatchTheReferenceInEachMode) {
  const struct {
    const PassFormula& formula;
    Shape shape;
    DType dtype;
    RowMode mode;
  } cases[] = {{kSoftmaxFormula, {70, 40}, DType::float32, RowMode::resident},
               {kSoftmaxFormula, {3, 1000}, DType::float32, RowMode::resident},
               {kSoftmaxFormula, {2, 5000}, DType::float32, RowMode::resident},
               {kSoftmaxFormula, {2, 8201}, DType::float32, RowMode::split},
               {kSoftmaxFormula, {128, 4098}, DType::float64, RowMode::streamed},
               {kNormFormula, {3, 47, 40}, DType::bfloat16, RowMode::resident},
               {kNormFormula, {1, 7, 1200}, DType::bfloat16, RowMode::resident},
               {kNormFormula, {5, 4200}, DType::float32, RowMode::split},
               {kRowLossFormula, {150, 3}, DType::float16, RowMode::resident}};
  for (const auto& test_case : cases) {
    SCOPED_TRACE(::testing::PrintToString(test_case.shape));
    PassCall call(test_case.formula, test_case.shape, test_case.dtype, rng);
    std::vector<TensorView>& views = call.operands.views;
    if (test_case.formula.output_axes[0] == kAllAxes) {
      views[test_case.formula.input_axes.size()] = views[0];  // In place.
    }
    EXPECT_EQ(call.make_plan().variant.row_mode, test_case.mode);
    EXPECT_TRUE(matches_reference(*call.pass, views));
  }
}

TEST_P(CudaPasses, ReductionsMatchTheReferenceAndPropagateNan) {
  const std::pair<ir::Axes, Shape> cases[] = {
      {0b01, {70, 40}},  {0b01, {3, 9000}},  {0b11, {30, 400}},   {0b10, {300, 40}},
      {0b10, {3, 1200}}, {0b10, {37, 1200}}, {0b101, {9, 5, 36}}, {0b101, {2, 3, 36}}};
  for (const auto& [axes, shape] : cases) {
    SCOPED_TRACE(::testing::PrintToString(shape));
    const PassCall call(make_reduction_formula(axes), shape, DType::float32, rng);
    const std::vector<TensorView>& views = call.operands.views;
    EXPECT_TRUE(matches_reference(*call.pass, views));
    // The maximum is negative too, so that an identity of 0 would show.
    const std::int64_t nan_index = sample_integer(0, views[0].size() - 1);
    write_elements(views[0], [&, i = 0]() mutable { return i++ == nan_index ? NAN : -1.0; });
    EXPECT_TRUE(matches_reference(*call.pass, views));
  }
}

TEST_P(CudaPasses, AnyStridesMatchTheReference) {
  for (const PassFormula& formula :
       {kBroadcastFormula, kNormFormula, make_reduction_formula(0b1010)}) {
    const PassCall call(formula, {2, 9, 3, 7}, DType::float32, rng, true);
    EXPECT_TRUE(matches_reference(*call.pass, call.operands.views));
  }
}

// A float32 accumulator that starts at 1 loses every later summand.
TEST_P(CudaPasses, LongSumIsWithinItsBound) {
  constexpr double kSmall = 0x1.fp-25;
  constexpr std::int64_t kLength = 1 << 12;
  for (const ir::Axes axes : {0b01, 0b10}) {
    const Shape shape = axes == kLastAxis ? Shape{1, 16 * kLength} : Shape{kLength, 20};
    const PassCall call(make_reduction_formula(axes), shape, DType::float32, rng);
    const std::vector<TensorView>& views = call.operands.views;
    write_elements(views[0], [i = 0]() mutable { return i++ == 0 ? 1 : kSmall; });
    write_elements(views[1], [] { return 1; });
    run_pass(*call.pass, views);
    const double expected = 1 + kSmall * (shape[axes == kLastAxis ? 1 : 0] - 1);
    EXPECT_NEAR(read_elements(views[2])[0], expected, 0x1p-20 * expected);
  }
}

TEST_P(CudaPasses, EachDtypeIsConvertedInEachPrecision) {
  std::vector dtypes{DType::float32, DType::float64, DType::float16, DType::bfloat16,
                     DType::boolean, DType::int8,    DType::int16,   DType::int32,
                     DType::int64,   DType::uint8,   DType::uint16,  DType::uint32,
                     DType::uint64};
  constexpr int kOutputCount = 5;  // The dtypes that an output may have are first.
  const PassFormula formula{
      "convert", std::vector(dtypes.size(), kAllAxes), std::vector(kOutputCount, kAllAxes), 0,
      [](const Values& in) {
        Value total = 0;
        for (const Value x : in) total += x;
        return Values{total, total, total, total, select(in[5] < 0, 1.0f, 0.0f)};
      }};
  for (int i = 0; i < kOutputCount; ++i) dtypes.push_back(dtypes[i]);
  for (const Precision precision : {Precision::single, Precision::float64}) {
    const auto pass = make_pass(formula, 1, dtypes, precision);
    const PassOperands operands(*pass, {601}, dtypes, false, rng);
    EXPECT_TRUE(matches_reference(*pass, operands.views));
  }
}

TEST_P(CudaPasses, Float64FunctionsMatchTheReference) {
  const PassCall call(make_every_operation_formula(), {300}, DType::float64, rng);
  // Converting through float32 would round each of these to a tie, and then the wrong way.
  const double near_ties[] = {1 + 0x1p-8 + 0x1p-40, 0x1p-40 - 1 - 0x3p-8, 1 + 0x1p-11 + 0x1p-40};
  std::memcpy(call.operands.views[0].data(), near_ties, sizeof near_ties);
  EXPECT_TRUE(matches_reference(*call.pass, call.operands.views));
}

TEST_P(CudaPasses, ArgumentsMayExceedTheParameterLimit) {
  constexpr ir::Word kLastSlot = 9999;
  const auto compute = [](const Values& in) {
    Value total(ir::NodeRef{
        ir::Tracer::get_current().record({ir::Opcode::scalar, ir::Type::scalar, {kLastSlot}})});
    for (const Value x : in) total += x;
    return total;
  };
  const std::vector input_axes(kMaxOperands - 1, kAllAxes);
  const PassFormula formulas[] = {
      {"add", input_axes, {kAllAxes}, 0, [&](const Values& in) { return Values{compute(in)}; }},
      {"sum", input_axes, {kLastAxis}, kRowAxes, [&](const Values& in) {
         return Values{record_sum(compute(in))};
       }}};
  std::vector<float> scalars(kLastSlot + 1);
  scalars.back() = kScalarValue;
  for (const PassFormula& formula : formulas) {
    const PassCall call(formula, {3, 5, 7}, DType::float32, rng, true);
    const std::vector<TensorView>& views = call.operands.views;
    const ReferenceValues expected = evaluate_reference(*call.pass, views).back();
    run_pass_on_cuda(*call.pass, views, scalars.data());
    EXPECT_THAT(read_elements(views.back()),
                ::testing::Pointwise(::testing::DoubleNear(1e-3), expected.values));
  }
}

TEST_F(CudaDriver, AReductionIsCapturedAndFreesItsScratch) {
  const PassCall call(kNormFormula, {3, 47, 40}, DType::bfloat16, rng);
  std::vector<TensorView> views;
  views.reserve(call.operands.views.size());
  for (const TensorView& view : call.operands.views) {
    views.push_back(make_cuda_view(view, view.data()));
  }
  begin_capture();
  cuda::run_pass(*call.pass, {PassCall::list_pointers(views), nullptr, &stream});
  EXPECT_FALSE(stream.is_capture_invalidated);
  EXPECT_EQ(fake->launch_count, 2);
  EXPECT_EQ(fake->synchronization_count + fake->allocation_count, 0);
  EXPECT_THAT(read_elements(call.operands.views.back()), Each(0));
  stream.synchronize();

  const auto expected = call.operands.storage;
  run_pass_on_cuda(*call.pass, call.operands.views, nullptr);
  EXPECT_TRUE(call.operands.storage == expected);
}

TEST_F(CudaDriver, RowIndicesExceed32Bits) {
  constexpr std::int64_t kRowCount = (std::int64_t{1} << 30) + 8;
  constexpr std::int64_t kCount = 8 * kRowCount;
  void* const memory = mmap(nullptr, 2 * kCount, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const std::span last_row = std::span(static_cast<bfloat16*>(memory), kCount).last(8);
  std::fill(last_row.begin(), last_row.end(), bfloat16(3));
  const PassFormula formula{"total", {kAllAxes}, {kAllAxes}, 0, [](const Values& in) {
                              return Values{record_row_sum(in[0])};
                            }};
  const TensorView view(memory, DType::bfloat16, {kRowCount, 8});
  fake->max_block_count = 2;
  run_pass_on_cuda(*make_pass(formula, 2, repeat_dtype(formula, DType::bfloat16)),
                   std::array{view, view}, nullptr);
  EXPECT_THAT(std::vector<float>(last_row.begin(), last_row.end()), Each(24));
  munmap(memory, 2 * kCount);
}

TEST_F(CudaDriver, IndicesAreFilledInEachPrecision) {
  const auto fill = [](auto indices) {
    const TensorView view(indices.data(), {std::ssize(indices) - 1});
    cuda::fill_indices("column_index", make_cuda_view(view, view.data()), nullptr);
    for (int i = 0; i < view.size(); ++i) ASSERT_EQ(indices[i], i);
    EXPECT_EQ(indices.back(), 0);
  };
  fill(std::vector<float>(200));
  fill(std::vector<double>(200));
}

TEST(CudaPlans, LargeReductionsOfEachShapeHaveEnoughThreads) {
  const struct {
    PassFormula formula;
    Shape shape;
  } cases[] = {{kSoftmaxFormula, {8, ir::kMaxRowLength}},
               {kSoftmaxFormula, {1 << 20, 3}},
               {kNormFormula, {4096, 4096}},
               {make_reduction_formula(0b01), {2, 1 << 24}},
               {make_reduction_formula(0b10), {1 << 24, 2}},
               {make_reduction_formula(0b10), {2, 1 << 24}}};
  for (const auto& test_case : cases) {
    const auto pass =
        make_pass(test_case.formula, 2, repeat_dtype(test_case.formula, DType::float32));
    std::vector<TensorView> views;
    for (const ir::Axes axes : pass->operand_axes) {
      const std::int64_t row_size = axes & kLastAxis ? test_case.shape[1] : 1;
      views.emplace_back(static_cast<float*>(nullptr), test_case.shape,
                         Shape{axes & kRowAxes ? row_size : 0, axes & kLastAxis});
    }
    const cuda::ReductionPlan plan(*pass, PassCall::list_pointers(views));
    EXPECT_GE(plan.arguments.team_count * plan.arguments.team_size.value, 1 << 17)
        << ::testing::PrintToString(test_case.shape);
  }
}

}  // namespace tilewise::testing
