// What an optimizer's step needs from the CUDA engine: random numbers, stochastic rounding, shared
// launches, sums of squares and row operations.
#include <deque>
#include <map>

#include "engines/cuda/engine.h"
#include "engines/cuda/variant.h"
#include "engines/cuda/workspace.h"
#include "tests/cuda/driver_fixture.h"
#include "tests/rounding_support.h"

namespace tilewise::testing {
namespace {

using detail::Tensors;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

double get_uniform(std::int64_t index) {
  return ir::compute_uniform(kRandomKey + static_cast<std::uint32_t>(index));
}

/// A step of SGD on bfloat16, with the operands weight, gradient, scale, random numbers and output.
std::unique_ptr<ir::Pass> make_sgd_pass() {
  const PassFormula formula{
      "sgd", std::vector(4, kAllAxes), {kAllAxes}, 0, [](const Values& in) {
        return Values{record_rounding(DType::bfloat16, in[0] - in[1] * in[2], in[3])};
      }};
  return make_pass(
      formula, 2,
      {DType::bfloat16, DType::bfloat16, DType::float32, ir::kRandomDType, DType::bfloat16});
}

constexpr float kSgdScale = 0x1.8p-9f;

double compute_sgd_step(float weight, float gradient, std::int64_t index) {
  const float scaled = gradient * kSgdScale;
  return ir::stochastic_round_to_bfloat16(weight - scaled, get_uniform(index));
}

std::vector<TensorView> make_sgd_views(const TensorView& weight, const TensorView& gradient) {
  static float scale_value = kSgdScale;  // A test on a GPU copies every tensor back.
  const TensorView scale(&scale_value, weight.shape(), Shape(weight.rank(), 0));
  return {weight, gradient, scale, make_random_view(weight.shape()), weight};
}

/// Owns the elements of the tensors of one test.
class TensorStorage {
 public:
  /// Its elements are in [-3, 3), and it starts `offset` elements past a 16-byte boundary.
  TensorView make_tensor(DType dtype, const Shape& shape, const Shape& strides = {},
                         std::int64_t offset = 0) {
    const TensorView layout(static_cast<void*>(nullptr), dtype, shape, strides);
    std::int64_t count = offset + 1;
    for (int dim = 0; dim < layout.rank(); ++dim) count += shape[dim] * layout.strides()[dim];
    std::byte* const data = buffers_.emplace_back(count * size_of(dtype)).data();
    const TensorView view(data + offset * size_of(dtype), dtype, shape, strides);
    PassOperands::fill_randomly(view, rng_);
    return view;
  }

 private:
  std::deque<std::vector<std::byte>> buffers_;
  std::mt19937 rng_{1};
};

/// Calls run(context, tensors), with CUDA tensors that stand for `views`.
template <class Run>
void run_in_context(const std::vector<TensorView>& views, Run run, Stream stream = nullptr) {
  run_on_cuda_tensors(views, [&](Tensors tensors) {
    const auto workspace = cuda::make_default_workspace(0, stream);
    run(cuda::CallContext{"test", stream, *workspace}, tensors);
  });
}

void write_square_sum(std::vector<TensorView> views, double& result, Stream stream = nullptr) {
  views.emplace_back(&result, Dims());
  const auto run = [](const cuda::CallContext& context, Tensors tensors) {
    cuda::sum_squares(context, tensors.first(tensors.size() - 1), *tensors.back());
  };
  run_in_context(views, run, stream);
}

double compute_square_sum(const std::vector<TensorView>& views) {
  double result = -1;
  write_square_sum(views, result);
  return result;
}

/// Runs one multi-tensor step of `passes[i % 2]` on the i-th of `count` tensors, and checks it.
void check_sgd_steps(int count) {
  const std::unique_ptr<ir::Pass> passes[] = {make_sgd_pass(), make_sgd_pass()};
  TensorStorage storage;
  std::vector<TensorView> views;
  std::vector<std::vector<double>> expected;
  for (int i = 0; i < count; ++i) {
    const Shape shape{2, i % 25 == 0 ? 1100 + i : 1 + i % 7};
    const std::int64_t offset = i % 50 == 25 ? 1 : 0;
    const TensorView weight = storage.make_tensor(DType::bfloat16, shape, {}, offset);
    const TensorView gradient = storage.make_tensor(DType::bfloat16, shape);
    for (const TensorView& view : make_sgd_views(weight, gradient)) views.push_back(view);
    std::vector<double>& values = expected.emplace_back(read_elements(weight));
    const std::vector<double> gradients = read_elements(gradient);
    for (int j = 0; j < weight.size(); ++j)
      values[j] = compute_sgd_step(values[j], gradients[j], j);
  }
  const std::size_t operand_count = passes[0]->operands.size();
  run_on_cuda_tensors(views, [&](Tensors tensors) {
    std::vector<detail::OperatorCall> calls;
    calls.reserve(count);
    for (int i = 0; i < count; ++i) {
      calls.push_back(
          {{tensors.subspan(i * operand_count, operand_count), nullptr}, passes[i % 2].get()});
    }
    cuda::run_multi_tensor(calls);
  });
  for (int i = 0; i < count; ++i) {
    ASSERT_EQ(read_elements(views[i * operand_count]), expected[i]) << "tensor " << i;
  }
}

}  // namespace

TILEWISE_SUITE(CudaUpdates, kCudaTargets);

TEST_P(CudaUpdates, StochasticRoundingHasTheReferenceBits) {
  const PassFormula formula{
      "round", {kAllAxes, kAllAxes}, {kAllAxes, kAllAxes}, 0, [](const Values& in) {
        return Values{record_rounding(DType::float16, in[0], in[1]),
                      record_rounding(DType::bfloat16, in[0], in[1])};
      }};
  for (const DType dtype : {DType::float32, DType::float64}) {
    const bool is_float64 = dtype == DType::float64;
    std::vector<double> inputs, uniforms;
    const auto add_input = [&](double x, double uniform) {
      if (uniform < 0 || uniform >= 1) return;
      inputs.push_back(is_float64 ? x : static_cast<float>(x));
      uniforms.push_back(uniform);
    };
    for (const double x : {0.0, 1.0, 65504.0, 65519.0, 65537.0, 0x1.fffffep127, 0x1p-149, 0x1p-1074,
                           0x1.fffffep-15, 1e300, HUGE_VAL, std::nan("")}) {
      for (const double uniform : {0.0, 0.5, 1 - 0x1p-24}) {
        add_input(x, uniform);
        add_input(-x, uniform);
      }
    }
    // In each binade, the two values of `uniform` around each dtype's threshold.
    for (int i = 0; i < 8 * 280; ++i) {
      const double sample = std::ldexp(std::uniform_real_distribution(-2.0, 2.0)(rng), i / 8 - 152);
      const double x = is_float64 ? sample : static_cast<float>(sample);
      for (const double ulp :
           {ir::compute_narrow_ulp<11, -14>(x), ir::compute_narrow_ulp<8, -126>(x)}) {
        const double threshold = 1 - std::floor(std::fmod(std::fabs(x) / ulp, 1) * 0x1p24) / 0x1p24;
        add_input(x, threshold);
        add_input(x, threshold - 0x1p-24);
      }
    }
    TensorStorage storage;
    const Shape shape{std::ssize(inputs)};
    const std::vector<TensorView> views{inputs, uniforms, storage.make_tensor(dtype, shape),
                                        storage.make_tensor(dtype, shape)};
    run_pass(*make_pass(formula, 1, {DType::float64, DType::float64, dtype, dtype},
                        is_float64 ? ir::Precision::float64 : ir::Precision::single),
             views);
    const std::vector<double> as_float16 = read_elements(views[2]);
    const std::vector<double> as_bfloat16 = read_elements(views[3]);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const double x = inputs[i], uniform = uniforms[i];
      ASSERT_TRUE(are_identical(as_float16[i], ir::stochastic_round_to_float16(x, uniform)) &&
                  are_identical(as_bfloat16[i], ir::stochastic_round_to_bfloat16(x, uniform)))
          << to_string(dtype) << ' ' << std::hexfloat << x << " with " << uniform;
    }
  }
}

TEST_P(CudaUpdates, ExtremeValuesAndNanPayloadsAreRoundedAndStored) {
  for (const DType output : {DType::float16, DType::bfloat16}) {
    const RoundingPass rounding(DType::float32, ir::kRandomDType, output);
    const PassOperands operands = rounding.make_operands({3001}, false, rng);
    write_extreme_values(operands.views[0], rng);
    run_pass(*rounding.pass, operands.views);
    EXPECT_TRUE(has_exact_roundings(operands.views)) << to_string(output);
  }
}

TEST_P(CudaUpdates, RandomNumbersFollowTheRowMajorIndexInEachLayout) {
  const auto pass = make_sgd_pass();
  const Shape shape{30, 40};
  TensorStorage storage;
  for (const Shape& strides : {Shape{40, 1}, Shape{48, 1}, Shape{1, 30}}) {
    const std::vector views = make_sgd_views(storage.make_tensor(DType::bfloat16, shape, strides),
                                             storage.make_tensor(DType::bfloat16, shape, strides));
    std::vector<double> expected = read_elements(views[0]);
    const std::vector<double> gradients = read_elements(views[1]);
    for (int i = 0; i < views[0].size(); ++i) {
      expected[i] = compute_sgd_step(expected[i], gradients[i], i);
    }
    run_on_cuda_tensors(views, [&](Tensors tensors) {
      const cuda::Variant variant = cuda::choose_dense_variant(detail::Layout(tensors), tensors);
      EXPECT_EQ(variant.max_lane_count, strides[1] == 1 ? 8 : 1);
      cuda::run_pass(*pass, {tensors, nullptr});
    });
    EXPECT_EQ(read_elements(views[0]), expected) << ::testing::PrintToString(strides);
  }
}

TEST_P(CudaUpdates, AReductionReadsRandomNumbers) {
  const PassFormula formula{"shift", {kAllAxes}, {kAllAxes}, 0, [](const Values& in) {
                              return Values{in[0] - record_row_max(in[0])};
                            }};
  const Shape shape{3, 40};
  std::vector<float> actual(shape[0] * shape[1]);
  run_pass(*make_pass(formula, 2, {ir::kRandomDType, DType::float32}),
           {make_random_view(shape), {actual.data(), shape}});
  for (std::int64_t first = 0; first < std::ssize(actual); first += shape[1]) {
    double maximum = 0;
    for (int i = 0; i < shape[1]; ++i) maximum = std::max(maximum, get_uniform(first + i));
    for (int i = 0; i < shape[1]; ++i)
      ASSERT_EQ(actual[first + i], get_uniform(first + i) - maximum);
  }
}

TEST_P(CudaUpdates, InterleavedOperatorsRunOnManyTensors) { check_sgd_steps(150); }

TEST_P(CudaUpdates, ASparsePassSumsItsGradientAndIndexesTheOtherOperands) {
  constexpr std::int64_t kWidth = 11;
  const Shape indices{6, 2, 6, 0, 6};
  TensorStorage storage;
  std::vector views = make_sgd_views(storage.make_tensor(DType::bfloat16, {7, kWidth}),
                                     storage.make_tensor(DType::bfloat16, {5, kWidth}));
  std::vector<double> expected = read_elements(views[0]);
  const std::vector<double> gradients = read_elements(views[1]);
  std::map<std::int64_t, float> sums;  // Keyed by the row-major index in the table.
  for (int i = 0; i < views[1].size(); ++i) {
    sums[indices[i / kWidth] * kWidth + i % kWidth] += static_cast<float>(gradients[i]);
  }
  for (const auto& [i, sum] : sums) expected[i] = compute_sgd_step(expected[i], sum, i);

  const auto pass = make_sgd_pass();
  views.emplace_back(indices);
  run_on_cuda_tensors(views, [&](Tensors tensors) {
    const std::array calls{detail::OperatorCall{
        {tensors.first(5), nullptr, Engine::cuda, tensors.back(), nullptr, 1}, pass.get()}};
    cuda::SparsePlan(calls).run();
  });
  EXPECT_EQ(read_elements(views[0]), expected);
}

TEST_P(CudaUpdates, SquaresOfAnyDtypesAndStridesAreSummed) {
  TensorStorage storage;
  std::vector<TensorView> views{storage.make_tensor(DType::float32, {0, 3})};
  EXPECT_EQ(compute_square_sum(views), 0);
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float64}) {
    views.push_back(storage.make_tensor(dtype, {9000}));
    views.push_back(storage.make_tensor(dtype, {70, 70}, {1, 70}, 1));
    views.push_back(storage.make_tensor(dtype, {3, 50, 30}, {0, 64, 2}));
    views.push_back(storage.make_tensor(dtype, {}));
  }
  double expected = 0;
  for (const TensorView& view : views) {
    for (const double value : read_elements(view)) expected += value * value;
  }
  EXPECT_NEAR(compute_square_sum(views), expected, 0x1p-20 * expected);
}

TEST_P(CudaUpdates, SquaresMayLeaveTheRangeOfFloat32) {
  for (const float value : {0x1p100f, 0x1p-140f, HUGE_VALF}) {
    EXPECT_EQ(compute_square_sum({std::vector(5, value)}), 5.0 * value * value);
  }
  EXPECT_TRUE(std::isnan(compute_square_sum({std::vector{1.0f, std::nanf("")}})));
}

TEST_P(CudaUpdates, ASumOfSquaresDoesNotDependOnAlignment) {
  TensorStorage aligned, misaligned;
  EXPECT_EQ(compute_square_sum({aligned.make_tensor(DType::float32, {9000})}),
            compute_square_sum({misaligned.make_tensor(DType::float32, {9000}, {}, 1)}));
}

TEST_P(CudaUpdates, CoalescedRowsAreSortedAndSummed) {
  constexpr std::int64_t kCount = 1000;
  const struct {
    DType values_dtype;
    DType sums_dtype;
    std::int64_t width;
    std::int64_t index_step;
  } cases[] = {{DType::bfloat16, DType::float32, 3, 1},
               {DType::bfloat16, DType::float32, 0, 1},
               {DType::float64, DType::float64, 2, std::int64_t{1} << 32}};
  for (const auto& test_case : cases) {
    const std::int64_t width = test_case.width, row_count = 400 * test_case.index_step;
    Shape indices(kCount), rows(kCount);
    for (std::int64_t& index : indices) {
      index = (rng() % 3 == 0 ? 7 : sample_integer(0, 399)) * test_case.index_step;
    }
    TensorStorage storage;
    const TensorView values = storage.make_tensor(test_case.values_dtype, {kCount, width});
    const TensorView sums = storage.make_tensor(test_case.sums_dtype, {kCount, width});
    // These sums are exact in any order, and only float64 can hold those of float64 values.
    const double unit = test_case.sums_dtype == DType::float64 ? 1 + 0x1p-30 : 1;
    write_elements(values, [&] { return unit * sample_integer(-9, 9); });
    const auto coalesce = [&](const cuda::CallContext& context, Tensors tensors) {
      rows.resize(cuda::coalesce_rows(context, *tensors[0], *tensors[1], row_count, *tensors[2],
                                      *tensors[3]));
    };
    run_in_context({values, indices, sums, rows}, coalesce);

    std::map<std::int64_t, std::vector<double>> expected;
    const std::vector<double> terms = read_elements(values), actual = read_elements(sums);
    for (std::int64_t i = 0; i < kCount; ++i) {
      std::vector<double>& sum = expected.try_emplace(indices[i], width).first->second;
      for (std::int64_t j = 0; j < width; ++j) sum[j] += terms[i * width + j];
    }
    ASSERT_EQ(rows.size(), expected.size());
    for (std::int64_t i = 0; const auto& [row, sum] : expected) {
      ASSERT_EQ(rows[i], row);
      ASSERT_THAT(sum, ::testing::ElementsAreArray(actual.data() + i++ * width, width)) << row;
    }

    indices[5] = row_count;
    rows.resize(kCount);
    EXPECT_THAT(
        [&] {
          run_in_context({values, indices, sums, rows}, coalesce);
        },
        ThrowsMessage<IndexError>(HasSubstr("test: indices[5] is " + std::to_string(row_count))));
  }
}

TEST_P(CudaUpdates, RowsAreGatheredAndScattered) {
  const Shape rows{8, 0, 3}, table_shape{9, 5, 10};
  constexpr std::int64_t kRowSize = 50;
  TensorStorage storage;
  const TensorView table = storage.make_tensor(DType::float16, table_shape, {1, 100, 9});
  const TensorView dense = storage.make_tensor(DType::float16, {3, 5, 10});
  const TensorView uniforms = storage.make_tensor(DType::float64, {3, 5, 10});
  const auto gather = [](const cuda::CallContext& context, Tensors tensors) {
    cuda::gather_rows(context, *tensors[0], *tensors[1], *tensors[2]);
  };
  run_in_context({table, rows, dense}, gather);
  run_in_context({make_random_view(table_shape), rows, uniforms}, gather);

  std::vector<double> expected = read_elements(table);
  const std::vector<double> gathered = read_elements(dense), numbers = read_elements(uniforms);
  for (std::int64_t i = 0; i < dense.size(); ++i) {
    const std::int64_t index = rows[i / kRowSize] * kRowSize + i % kRowSize;
    ASSERT_EQ(gathered[i], std::exchange(expected[index], i));
    ASSERT_EQ(numbers[i], get_uniform(index));
  }
  write_elements(dense, [i = 0]() mutable { return i++; });
  run_in_context({table, rows, dense}, [](const cuda::CallContext& context, Tensors tensors) {
    cuda::scatter_rows(context, *tensors[0], *tensors[1], *tensors[2]);
  });
  EXPECT_EQ(read_elements(table), expected);
}

TEST_F(CudaDriver, TensorsWithABroadcastScaleShareLaunches) {
  check_sgd_steps(100);
  EXPECT_EQ(fake->launch_count, 2);
}

TEST_F(CudaDriver, ASumOfSquaresIsCapturedAndSharesLaunches) {
  begin_capture();
  double result = 0;
  write_square_sum(std::vector<TensorView>(200, x), result, &stream);
  EXPECT_FALSE(stream.is_capture_invalidated);
  EXPECT_EQ(fake->launch_count, 3);
  EXPECT_EQ(fake->synchronization_count + fake->allocation_count, 0);
  stream.synchronize();
  EXPECT_EQ(result, 200 * 36);
}

}  // namespace tilewise::testing
