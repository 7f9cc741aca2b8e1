// Stochastic rounding and random inputs, on each path of the CPU engine.
#include "tests/rounding_support.h"

namespace tilewise::testing {

TILEWISE_SUITE(Rounding, kEachIsa);

TEST_P(Rounding, ExtremeValuesMatchTheDefinition) {
  for (const DType output : {DType::float16, DType::bfloat16}) {
    for (const DType uniform : {ir::kRandomDType, DType::float32}) {
      const RoundingPass rounding(DType::float32, uniform, output);
      const PassOperands operands = rounding.make_operands({10007}, false, rng);
      write_extreme_values(operands.views[0], rng);
      run_pass(*rounding.pass, operands.views);
      EXPECT_TRUE(has_exact_roundings(operands.views)) << to_string(output);
    }
  }
}

TEST_P(Rounding, TheThresholdIsExact) {
  for (const DType output : {DType::float16, DType::bfloat16}) {
    const RoundingPass rounding(DType::float32, DType::float32, output);
    const PassOperands operands = rounding.make_operands({4000}, false, rng);
    write_extreme_values(operands.views[0], rng);
    const std::vector<double> inputs = read_elements(operands.views[0]);
    for (const double offset : {0.0, 0x1p-24}) {
      auto input = inputs.begin();
      write_elements(operands.views[1], [&] {
        const double x = *input++;
        if (!std::isfinite(x) || x == 0) return 1 - 0x1p-24;
        const double ulp = output == DType::float16 ? ir::compute_narrow_ulp<11, -14>(x)
                                                    : ir::compute_narrow_ulp<8, -126>(x);
        const double threshold = std::ceil((1 - std::fmod(std::fabs(x) / ulp, 1)) * 0x1p24);
        return std::clamp(threshold * 0x1p-24 - offset, 0.0, 1 - 0x1p-24);
      });
      run_pass(*rounding.pass, operands.views);
      EXPECT_TRUE(has_exact_roundings(operands.views)) << to_string(output);
    }
  }
}

TEST_P(Rounding, RandomNumbersDoNotDependOnTheLayout) {
  set_num_threads(3);
  const RoundingPass rounding(DType::bfloat16, ir::kRandomDType, DType::bfloat16);
  const Shape shapes[] = {{1, 1, 1}, {5, 3, 9}, {3, 64, 9}, {2, 300, 4}, {7, 40, 70}};
  for (const Shape& shape : shapes) {
    for (int trial = 0; trial < 5; ++trial) {
      PassOperands operands = rounding.make_operands(shape, trial > 1, rng);
      if (trial == 1) set_channels_last(operands.views);
      run_pass(*rounding.pass, operands.views);
      ASSERT_TRUE(has_exact_roundings(operands.views)) << ::testing::PrintToString(shape);
    }
  }
}

TEST_P(Rounding, PassesWithReductionsReadRandomInputs) {
  const PassFormula formula{
      "row_update", {kAllAxes, kAllAxes, kRowAxes}, {kAllAxes, kAllAxes}, 0, [](const Values& in) {
        return Values{record_rounding(DType::float16, in[0] - record_row_max(in[0]), in[1]), in[2]};
      }};
  for (const ir::Precision precision : {ir::Precision::single, ir::Precision::float64}) {
    const DType number = precision == ir::Precision::single ? DType::float32 : DType::float64;
    const auto pass =
        make_pass(formula, 2, {number, ir::kRandomDType, ir::kRandomDType, DType::float16, number},
                  precision);
    for (const Shape& shape : {Shape{70, 5}, Shape{3, 4200}}) {
      PassOperands operands(*pass, shape, {number, number, number, DType::float16, number}, false,
                            rng);
      std::vector<TensorView> random_views = operands.views;
      random_views[1] = make_random_view(shape);
      random_views[2] = {random_views[1].data(), ir::kRandomDType, shape, {1, 0}};
      for (const int i : {1, 2}) {
        const std::vector<double> uniform = read_uniform(random_views[i]);
        write_elements(operands.views[i], [next = uniform.begin()]() mutable { return *next++; });
      }
      run_pass(*pass, random_views);
      const auto actual = operands.storage;
      for (const int i : {3, 4}) write_elements(operands.views[i], [] { return 1; });
      run_pass(*pass, operands.views);
      EXPECT_TRUE(actual == operands.storage) << ::testing::PrintToString(shape);
    }
  }
}

}  // namespace tilewise::testing
