// The accuracy table, against float64.
#include <cfloat>

#include "tests/sampling.h"
#include "tests/support.h"

namespace tilewise::testing {

TILEWISE_SUITE(Accuracy, kEachEngine);

void expect_within_bounds(const OperatorTestCase& test_case, const Arrays& before) {
  const Arrays after = run_contiguous(test_case, before);
  const std::vector<ErrorStatistics> statistics = test_case.compare(before, after);
  for (std::size_t k = 0; k < statistics.size(); ++k) {
    if (!is_written(test_case.operands[k].role)) continue;
    EXPECT_GT(statistics[k].specified_count, 0);
    EXPECT_EQ(statistics[k].failure_count, 0)
        << test_case.operands[k].name << " is " << after[k][statistics[k].max_index] << ", off by "
        << statistics[k].max_ulp << " ULP, at "
        << describe_inputs(test_case, before, statistics[k].max_index);
  }
}

/// One value from each run of `period` bit patterns. A period of 8 includes the zeros, the powers
/// of two, the largest finite values, the infinities and some NaNs.
Array sample_16_bit_values(DType dtype, int period) {
  const Array all_values = make_all_values(dtype);
  Array values(dtype, all_values.size() / period);
  for (std::int64_t i = 0; i < values.size(); ++i) {
    std::copy_n(all_values.address(i * period + i % period), size_of(dtype), values.address(i));
  }
  return values;
}

TEST_P(Accuracy, EverySixteenBitValueInEachOperand) {
  for_each_dtype(list_all_test_cases(), [&](const OperatorTestCase& test_case, DTypes dtypes) {
    if (dtypes.state == DType::float32) return;
    const Array values = sample_16_bit_values(dtypes.main, get_sampling_period());
    const Arrays typical = test_case.make_typical_arrays(dtypes, values.size(), rng);
    // With a huge exponent, pows_grad is specified only where x is 1, which a sample may lack.
    for (const Array& array : typical) array.set(0, 1);
    for (std::size_t k = 0; k < test_case.input_ranges.size(); ++k) {
      Arrays before = typical;
      before[k] = values;
      expect_within_bounds(test_case, before);
    }
  });
}

TEST_P(Accuracy, SweepsOverFullRange) {
  for_each_dtype(list_all_test_cases(), [&](const OperatorTestCase& test_case, DTypes dtypes) {
    const std::int64_t size =
        (dtypes.main == DType::float32 ? 60000 : 15000) / get_sampling_period();
    expect_within_bounds(test_case, make_sweep_arrays(test_case, dtypes, size, rng));
  });
}

TEST_P(Accuracy, PowersOfRandomExponents) {
  for (int round = 0; round < 60 / get_sampling_period(); ++round) {
    const float magnitude = std::exp2(std::uniform_real_distribution<float>(-3, 9)(rng));
    const float exponent = (round % 2 == 0 ? magnitude : -magnitude);
    const Hyperparameters hyperparameters{
        {"exponent", round % 3 == 0 ? std::round(exponent) : exponent}};
    for_each_dtype(
        {make_test_case("pows", hyperparameters), make_test_case("pows_grad", hyperparameters)},
        [&](const OperatorTestCase& test_case, DTypes dtypes) {
          expect_within_bounds(test_case, make_sweep_arrays(test_case, dtypes, 3000, rng));
        });
  }
}

TEST_P(Accuracy, ExactPowersAreExact) {
  if (engine == Engine::ascend_sim) GTEST_SKIP() << "ascend-sim does not guarantee exact powers";
  for (int root = 1; root <= 300; ++root) {
    for (int doubled_exponent = -60; doubled_exponent <= 60; ++doubled_exponent) {
      const double exact = std::pow(root, doubled_exponent);
      const bool is_float = static_cast<float>(exact) == exact && exact != 0;
      if (!is_float || (doubled_exponent < 0 && !std::has_single_bit(static_cast<unsigned>(root))))
        continue;
      std::array x{static_cast<float>(root * root)};
      call_operator(pows, {.exponent = static_cast<float>(doubled_exponent) / 2}, {x, x});
      ASSERT_EQ(x[0], exact) << root * root << " to the " << doubled_exponent << "/2";
    }
  }
}

TEST_P(Accuracy, AsinhGradMeetsBoundUpTo200) {
  const OperatorTestCase asinh = make_test_case("asinh_grad", {});
  const Arrays before = asinh.make_typical_arrays({DType::float32}, 40100, rng);
  for (std::int64_t i = 0; i < before[0].size(); ++i) {
    before[0].set(i, static_cast<float>(i) * 0.005f);
    before[1].set(i,
                  std::ldexp(FLT_MAX, i % 2 == 0 ? 0 : -static_cast<int>(sample_integer(0, 277))));
  }
  expect_within_bounds(asinh, before);
}

TEST_P(Accuracy, FtrlWithDominantCorrectionTerm) {
  // With no gradient term and no linear, no other term masks the error of the difference of powers.
  for (const float power : {-0.5f, -0.1f, -1.3f, -1.99f, -2.0f}) {
    for (const float lr : {1e-9f, 0.0037f, 0.99f, 1e3f}) {
      const OperatorTestCase ftrl =
          make_test_case("apply_ftrl", {{"lr_power", power}, {"lr", lr}, {"step_scale", 0}});
      SCOPED_TRACE(ftrl.label + " with lr " + std::to_string(lr));
      Arrays before = make_sweep_arrays(ftrl, {DType::float32}, 20000 / get_sampling_period(), rng);
      before[2] = Array(DType::float32, before[0].size());
      expect_within_bounds(ftrl, before);
    }
  }
}

TEST_P(Accuracy, FtrlHasMarginUnderWorstCaseRounding) {
  if (engine == Engine::ascend_sim) GTEST_SKIP() << "ascend-sim has a looser bound";
  // Each intermediate is just above a power of two, and the result just below one. An error above
  // the 8 ULP bound would occur once in millions, so this asserts a tighter, testable limit.
  const auto sample_uniform = [&](float low, float high) {
    return std::uniform_real_distribution<float>(low, high)(rng);
  };
  const OperatorTestCase ftrl =
      make_test_case("apply_ftrl", {{"lr_power", -1.99f}, {"lr", 0.99f}, {"step_scale", 0}});
  Arrays before(5, Array(DType::float32, 200000 / get_sampling_period()));
  for (std::int64_t i = 0; i < before[0].size(); ++i) {
    before[0].set(i, 1);
    before[1].set(i, sample_uniform(1, 1.02f));
    before[3].set(
        i, std::ldexp(sample_uniform(1.02f, 1.05f), -static_cast<int>(sample_integer(1, 9))));
    before[0].set(i, static_cast<float>(sample_uniform(1.98f, 1.999f) /
                                        ftrl.compute_expected(before, i)[1].value));
  }
  EXPECT_LT(ftrl.compare(before, run_contiguous(ftrl, before))[2].max_ulp, 6.5);
}

TEST_P(Accuracy, FtrlStaysFiniteWithZeroAccumulator) {
  for (const float power : {0.0f, -0.01f, -0.5f, -1.0f, -2.0f, -30.0f, 0.5f, 3.0f}) {
    for (int exponent = -150; exponent <= -30; ++exponent) {
      std::array<float, 3> var{0, 1, -1};
      std::array<float, 3> accum{0, 0, -0.0f};
      std::array<float, 3> linear{};
      const float g = std::ldexp(1.0f, exponent);
      call_operator(apply_ftrl, {.lr = 0.1f, .lr_power = power},
                    {var, accum, linear, std::array{g, -g, g}, var});
      for (const auto& tensor : {var, accum, linear}) {
        for (const float value : tensor) {
          ASSERT_TRUE(std::isfinite(value)) << "lr_power " << power << ", grad " << g;
        }
      }
    }
  }
}

TEST_P(Accuracy, FtrlEqualsSgdAtPowerZero) {
  std::array var{0.0f};
  std::array accum{0.0f};
  std::array linear{0.0f};
  for (const float gradient : {4.0f, -1.0f, 8.0f}) {
    const float expected = var[0] - 0.25f * gradient;
    call_operator(apply_ftrl, {.lr = 0.25f, .lr_power = 0},
                  {var, accum, linear, std::array{gradient}, var});
    EXPECT_EQ(var[0], expected);
  }
}

}  // namespace tilewise::testing
