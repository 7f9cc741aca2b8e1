// CUDA kernel paths that the generic suites do not reach, and argument checks.
#include <dlpack/dlpack.h>

#include <map>
#include <numeric>

#include "engines/cuda/indexer.h"
#include "kernels/program/describe.h"
#include "optimizers/ftrl_step.h"
#include "tests/support.h"

namespace tilewise::testing {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TILEWISE_SUITE(CudaKernels, kCudaTargets);

TEST_P(CudaKernels, FullBlocksAtEveryAlignment) {
  for_each_dtype(
      {make_test_case("softshrink", {}), make_test_case("apply_ftrl", {{"lr", 0.1f}})},
      [&](const OperatorTestCase& test_case, DTypes dtypes) {
        const Arrays before = test_case.make_typical_arrays(dtypes, 17000, rng);
        const Arrays after = run_contiguous(test_case, before);
        for (std::int64_t first = 0; first <= 8; ++first) {
          for (const std::int64_t count : {8192 - first, 8200 - first, std::int64_t{16391}}) {
            const Arrays actual(before.begin(), before.end()),
                expected(before.begin(), before.end());
            std::vector<TensorView> views;
            for (std::size_t k = 0; k < actual.size(); ++k) {
              views.push_back(actual[k].view({count}, {}, first));
              for (std::int64_t i = first; i < first + count; ++i) expected[k].set(i, after[k][i]);
            }
            test_case.run(views);
            ASSERT_TRUE(are_identical(actual, expected)) << first << " + " << count;
          }
        }
      });
}

TEST_P(CudaKernels, OptimizerStepMatchesReferenceWithFloat32Gradients) {
  const detail::Operator op = detail::describe<ops::FtrlStep>("Ftrl");
  constexpr ops::FtrlStep::Params kStepParams{
      {.lr = 0.25, .l1 = 1, .l2 = 0, .lr_power = -0.5, .beta = 0}, 0, 1};
  constexpr int kCount = 5000;
  std::normal_distribution<float> normal;
  for (const DType dtype : kFloatDTypes) {
    const Array weights(dtype, kCount), gradients(DType::float32, kCount);
    std::vector<float> accum(kCount, 1), residual(kCount, ops::kColdResidual);
    std::vector<double> w(kCount), n(kCount, 1), z(kCount);
    for (int i = 0; i < kCount; ++i) {
      weights.set(i, normal(rng) / 4);
      w[i] = weights[i];
    }
    for (int step = 0; step < 10; ++step) {
      for (int i = 0; i < kCount; ++i) {
        gradients.set(i, normal(rng));
        const double g = gradients[i], previous_root = std::sqrt(n[i]);
        n[i] += g * g;
        z[i] += g - (std::sqrt(n[i]) - previous_root) * 4 * w[i];
        w[i] = (std::clamp(z[i], -1.0, 1.0) - z[i]) / (std::sqrt(n[i]) * 4);
      }
      const std::vector<TensorView> views{weights.view(), accum, residual, gradients.view(),
                                          weights.view()};
      runner(op, views, nullptr, &kStepParams);
    }
    for (int i = 0; i < kCount; ++i)
      ASSERT_NEAR(weights[i] + (accum[i] > 0 ? residual[i] : 0), w[i], 1e-6) << to_string(dtype);
  }
}

TEST_P(CudaKernels, BroadcastAndSlicedRowsOfWholeVectors) {
  const Shape shape{3, 37, 40};
  const Shape sliced{37 * 48, 48, 1};
  const Shape input_strides[] = {sliced, {0, 0, 1}, {37, 1, 0}, {0, 0, 0}, {40, 120, 1}};
  for_each_dtype({make_test_case("asinh_grad", {})}, [&](const OperatorTestCase& test_case,
                                                         DTypes dtypes) {
    for (const Shape& strides : input_strides) {
      const Arrays arrays = test_case.make_typical_arrays(dtypes, 3 * sliced[0], rng);
      const std::vector views{arrays[0].view(shape, strides), arrays[1].view(shape, sliced, 8),
                              arrays[2].view(shape, sliced)};
      const Arrays dense{gather_elements(views[0]), gather_elements(views[1]),
                         gather_elements(views[2])};
      test_case.run(views);
      ASSERT_TRUE(are_identical({gather_elements(views[2])}, {run_contiguous(test_case, dense)[2]}))
          << ::testing::PrintToString(strides);
    }
  });
}

TEST_P(CudaKernels, HotRowsAreSummedInChunksFromTheirOwnStart) {
  constexpr std::int64_t kChunk = cuda::kChunkLength, kWidth = 3;
  const Shape counts{kChunk, kChunk + 1, 1, 5 * kChunk + 7, 0, kChunk - 9, 2 * kChunk, 3, 9000};
  const std::int64_t row_count = std::ssize(counts);
  Shape rows;
  for (std::int64_t row = 0; row < row_count; ++row) rows.insert(rows.end(), counts[row], row);
  std::shuffle(rows.begin(), rows.end(), rng);
  std::vector<float> grad(rows.size() * kWidth);
  for (float& value : grad) value = std::normal_distribution<float>()(rng);

  std::map<std::int64_t, std::vector<float>> terms;  // Keyed by flat index in the table.
  for (std::int64_t i = 0; i < std::ssize(grad); ++i) {
    terms[rows[i / kWidth] * kWidth + i % kWidth].push_back(grad[i]);
  }
  std::vector<float> var(row_count * kWidth), accum = var, linear = var, expected = var;
  for (const auto& [index, values] : terms) {
    for (std::span rest(values); !rest.empty();) {
      const std::span chunk = rest.first(std::min<std::size_t>(kChunk, rest.size()));
      expected[index] += std::accumulate(chunk.begin(), chunk.end(), 0.0f);
      rest = rest.subspan(chunk.size());
    }
  }
  const Shape shape{row_count, kWidth};
  call_sparse_ftrl({var.data(), shape}, {accum.data(), shape}, {linear.data(), shape},
                   {grad.data(), {std::ssize(rows), kWidth}}, rows, {.lr = 1});
  EXPECT_EQ(linear, expected);
}

TEST(CudaArguments, DivisorsAreExactBelow2To31) {
  std::mt19937 rng(1);
  for (int round = 0; round < 10000; ++round) {
    const std::uint32_t value = std::max<std::uint32_t>(1, rng() >> (1 + rng() % 31));
    const cuda::Divisor divisor = cuda::make_divisor(value);
    const std::uint32_t last_multiple = INT32_MAX / value * value;
    for (const std::uint32_t n : {value - 1, value, last_multiple - 1, last_multiple, ~0U >> 1}) {
      const auto high = static_cast<std::uint32_t>(std::uint64_t{n} * divisor.multiplier >> 32);
      ASSERT_EQ((high + n) >> divisor.shift, n / value) << n << " / " << value;
    }
  }
}

TEST(CudaArguments, ALaterDLPackMajorVersionIsRejected) {
  struct {
    struct {
      std::uint32_t major, minor;
    } version{1, 9};
    std::uint64_t flags = 0;
    DLTensor dl_tensor{};
  } managed;
  EXPECT_EQ(TensorView(managed).rank(), 0);
  managed.version.major = 2;
  EXPECT_THAT([&] { (void)TensorView(managed); },
              ThrowsMessage<ValueError>(HasSubstr("major version is 2")));
}

TEST(CudaArguments, DevicesAndEnginesMustAgree) {
  std::vector<float> x(4);
  const TensorView first(x.data(), DType::float32, {4}, {}, Device::cuda, 0);
  const TensorView second(x.data(), DType::float32, {4}, {}, Device::cuda, 1);
  EXPECT_THAT(
      [&] { softshrink(first, {}, second); },
      ThrowsMessage<ValueError>(HasSubstr("out is on cuda:1 but must be on cuda:0, like x")));
  EXPECT_THAT([&] { softshrink(first, {}, first, Engine::cpu); },
              ThrowsMessage<ValueError>(HasSubstr("requires x on the CPU; got cuda:0")));
  EXPECT_THROW(softshrink(first, {}, first, Engine::ascend_sim), ValueError);
  EXPECT_THAT(
      [&] {
        sparse_apply_ftrl(first, first, first, first, std::array{0, 1, 2, 3}, {.lr = 1});
      },
      ThrowsMessage<ValueError>(HasSubstr("indices is on cpu but must be on cuda:0")));
}

}  // namespace tilewise::testing
