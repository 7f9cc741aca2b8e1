// Passes with broadcasts, conversions and reductions match a float64 evaluation.
#include "program/text.h"
#include "tests/pass_formulas.h"

namespace tilewise::testing {
namespace {

using ir::Precision;
using ir::Value;

std::vector<PassFormula> list_formulas() {
  return {kBroadcastFormula, kSoftmaxFormula, kNormFormula, kRowLossFormula,
          make_reduction_formula(0b101)};
}

}  // namespace

TILEWISE_SUITE(Passes, kEachIsa);

TEST_P(Passes, MatchTheReferenceInEachLayout) {
  const Shape shapes[] = {{1, 1},    {5, 1},   {1500, 3}, {3, 40, 50},
                          {70, 128}, {9, 600}, {2, 4200}, {2, 3, 2, 7}};
  for (const PassFormula& formula : list_formulas()) {
    for (const Shape& shape : shapes) {
      for (const bool has_random_strides : {false, true}) {
        const auto dtypes = repeat_dtype(formula, kFloatDTypes[rng() % 2 * 2]);
        const auto pass = make_pass(formula, shape.size(), dtypes);
        const PassOperands operands(*pass, shape, dtypes, has_random_strides, rng);
        ASSERT_TRUE(matches_reference(*pass, operands.views)) << ::testing::PrintToString(shape);
      }
    }
  }
}

TEST_P(Passes, ReduceOverEachSetOfAxes) {
  for (ir::Axes axes = 1; axes < 8; ++axes) {
    const PassFormula formula = make_reduction_formula(axes);
    const auto dtypes = repeat_dtype(formula, DType::float32);
    const auto pass = make_pass(formula, 3, dtypes);
    for (const Shape& shape : {Shape{3, 5, 300}, Shape{90, 20, 3}, Shape{2, 1, 5000}}) {
      const PassOperands operands(*pass, shape, dtypes, rng() % 2 == 0, rng);
      ASSERT_TRUE(matches_reference(*pass, operands.views))
          << "axes " << axes << " of " << ::testing::PrintToString(shape);
    }
  }
}

TEST_P(Passes, ConvertEachDtypeInEachPrecision) {
  constexpr DType kDTypes[] = {DType::float32, DType::float64, DType::float16, DType::bfloat16,
                               DType::boolean, DType::int8,    DType::int16,   DType::int32,
                               DType::int64,   DType::uint8,   DType::uint16,  DType::uint32,
                               DType::uint64};
  for (const Precision precision : {Precision::single, Precision::float64}) {
    for (const PassFormula& formula : list_formulas()) {
      for (const DType input_dtype : kDTypes) {
        auto dtypes = repeat_dtype(formula, kDTypes[rng() % 4]);
        std::fill_n(dtypes.begin(), formula.input_axes.size(), input_dtype);
        const Shape shape{2, sample_integer(1, 3), sample_integer(1, 20) * sample_integer(1, 15)};
        const auto pass = make_pass(formula, 3, dtypes, precision);
        const PassOperands operands(*pass, shape, dtypes, rng() % 2 == 0, rng);
        ASSERT_TRUE(matches_reference(*pass, operands.views))
            << to_text(pass->program) << ::testing::PrintToString(shape);
      }
    }
  }
}

TEST_P(Passes, StoreBooleansAndRoundFloat64Once) {
  const PassFormula formula{"copy", {kAllAxes}, {kAllAxes, kAllAxes}, 0, [](const Values& in) {
                              return Values{in[0], in[0]};
                            }};
  const std::vector dtypes{DType::float64, DType::boolean, DType::bfloat16};
  const auto pass = make_pass(formula, 1, dtypes, Precision::float64);
  const PassOperands operands(*pass, {3}, dtypes, false, rng);
  const double inputs[] = {0, 1e-300, 1 + 0x1p-8 + 0x1p-40};
  write_elements(operands.views[0], [&, i = 0]() mutable { return inputs[i++]; });
  run_pass(*pass, operands.views);
  EXPECT_THAT(read_elements(operands.views[1]), ElementsAre(0, 1, 1));
  EXPECT_THAT(read_elements(operands.views[2]), ElementsAre(0, 0, 1 + 0x1p-7));
}

TEST_P(Passes, OutputMayAliasAnInput) {
  const PassFormula swap{
      "swap", {kAllAxes, kAllAxes}, {kAllAxes, kAllAxes}, 0, [](const Values& in) {
        return Values{in[1] * 2, in[0] + in[1]};
      }};
  for (const PassFormula& formula :
       {swap, kSoftmaxFormula, kNormFormula, make_reduction_formula(1)}) {
    for (const Shape& shape : {Shape{30, 10}, Shape{3, 4500}}) {
      const auto dtypes = repeat_dtype(formula, DType::float32);
      const auto pass = make_pass(formula, 2, dtypes);
      PassOperands operands(*pass, shape, dtypes, false, rng);
      const auto output = std::ranges::find(formula.output_axes, kAllAxes);
      operands.views[formula.input_axes.size() + (output - formula.output_axes.begin())] =
          operands.views[0];
      ASSERT_TRUE(matches_reference(*pass, operands.views));
    }
  }
}

TEST_P(Passes, MaximumPropagatesNan) {
  for (const PassFormula& formula :
       {kSoftmaxFormula, make_reduction_formula(1), make_reduction_formula(2)}) {
    for (const Shape& shape : {Shape{40, 5}, Shape{6, 700}}) {
      const auto dtypes = repeat_dtype(formula, DType::float32);
      const auto pass = make_pass(formula, 2, dtypes);
      const PassOperands operands(*pass, shape, dtypes, false, rng);
      write_elements(operands.views[0],
                     [&] { return rng() % (2 * shape[1]) == 0 ? NAN : -1.0 - rng() % 8; });
      ASSERT_TRUE(matches_reference(*pass, operands.views));
    }
  }
}

// A float32 accumulator that starts at 1 loses every later summand.
TEST_P(Passes, LongSumIsWithinItsBound) {
  constexpr std::int64_t kLength = 1 << 17;
  constexpr float kSmall = 0x1.fp-25f;
  for (const bool is_row_sum : {false, true}) {
    for (const std::int64_t width : {1, 3}) {
      const ir::Axes axes = is_row_sum || width == 1 ? kLastAxis : 2;
      const PassFormula formula{"sum",
                                {kAllAxes},
                                {static_cast<ir::Axes>(~axes)},
                                is_row_sum ? ir::Axes{0} : axes,
                                [&](const Values& in) {
                                  return Values{(is_row_sum ? record_row_sum : record_sum)(in[0])};
                                }};
      const auto pass = make_pass(formula, 2, repeat_dtype(formula, DType::float32));
      std::vector<float> summands(kLength * width, kSmall);
      std::vector<float> sums(width);
      for (std::int64_t i = 0; i < width; ++i) summands[axes == kLastAxis ? i * kLength : i] = 1;
      const Shape shape = axes == kLastAxis ? Shape{width, kLength} : Shape{kLength, width};
      const Shape strides = axes == kLastAxis ? Shape{1, 0} : Shape{0, 1};
      run_pass(*pass, {{summands.data(), shape}, {sums.data(), shape, strides}});
      const double expected = 1 + (kLength - 1.0) * kSmall;
      for (const float sum : sums) EXPECT_NEAR(sum, expected, 0x1p-20 * expected);
    }
  }
}

TEST_P(Passes, BitsDoNotDependOnTheThreadCount) {
  for (const PassFormula& formula : {kNormFormula, make_reduction_formula(0b101)}) {
    auto dtypes = repeat_dtype(formula, DType::float64);  // It shows the accumulators' last bits.
    const auto pass = make_pass(formula, 3, dtypes, Precision::float64);
    const PassOperands operands(*pass, {150, 2, 260}, dtypes, false, rng);
    set_num_threads(1);
    ASSERT_TRUE(matches_reference(*pass, operands.views));
    const auto expected = operands.storage;
    for (const int thread_count : {2, 5}) {
      set_num_threads(thread_count);
      for (std::size_t i = formula.input_axes.size(); i < dtypes.size(); ++i) {
        write_elements(operands.views[i], [] { return 0; });
      }
      run_pass(*pass, operands.views);
      EXPECT_TRUE(operands.storage == expected) << thread_count << " threads";
    }
  }
}

TEST_P(Passes, TakeTheMostOperandsAndManyReductions) {
  const auto add_all = [](const Values& in) {
    Value total = 0;
    for (const Value x : in) total += x;
    return Values{total};
  };
  const auto chain_reductions = [](const Values& in) {
    Value total = 0;
    for (int i = 0; i < 100; ++i) total += record_row_max(in[0] + static_cast<float>(i)) * 0.01f;
    Value x = in[0];
    for (int i = 0; i < 100; ++i) x = in[0] - record_row_max(abs(x)) * 0.125f + x * 0.25f;
    return Values{x + total};
  };
  for (const PassFormula& formula :
       {PassFormula{"add_all", std::vector(kMaxOperands - 1, kAllAxes), {kAllAxes}, 0, add_all},
        PassFormula{"chain", {kAllAxes}, {kAllAxes}, 0, chain_reductions}}) {
    const auto dtypes = repeat_dtype(formula, DType::float32);
    const auto pass = make_pass(formula, 2, dtypes);
    for (const Shape& shape : {Shape{5, 200}, Shape{2, 300}}) {
      PassOperands operands(*pass, shape, dtypes, false, rng);
      operands.views[0] = {operands.views[0].data(), dtypes[0], shape, {1, shape[0]}};
      ASSERT_TRUE(matches_reference(*pass, operands.views));
    }
  }
}

}  // namespace tilewise::testing
