// The CPU engine's functions for an optimizer's step over many tensors.
#include <deque>
#include <map>
#include <set>

#include "tests/rounding_support.h"

namespace tilewise::testing {
namespace {

constexpr DType kEveryFloatDType[] = {DType::float32, DType::float16, DType::bfloat16,
                                      DType::float64};
constexpr float kBatchScalar = kScalarValue;

/// A tensor of random numbers, which is row-major unless `has_random_strides`.
struct OwnedTensor {
  OwnedTensor(DType dtype, const Shape& shape, bool has_random_strides, std::mt19937& rng)
      : layout(shape, false, rng),
        storage(layout.storage_size * size_of(dtype)),
        view(storage.data() + (has_random_strides ? layout.offset * size_of(dtype) : 0), dtype,
             shape, has_random_strides ? Dims(layout.strides) : Dims()) {
    PassOperands::fill_randomly(view, rng);
  }

  RandomLayout layout;
  std::vector<std::byte> storage;
  TensorView view;
};

/// The first rows are the most frequent.
std::vector<std::int64_t> sample_indices(std::int64_t count, std::int64_t row_count,
                                         std::mt19937& rng) {
  std::vector<std::int64_t> indices(count);
  for (std::int64_t& index : indices) index = rng() % (1 + rng() % row_count);
  return indices;
}

/// For each distinct index, the sum of its rows in their order.
std::map<std::int64_t, std::vector<double>> sum_rows(const TensorView& values,
                                                     const std::vector<std::int64_t>& indices) {
  const std::vector<double> elements = read_elements(values);
  const std::size_t width = elements.size() / indices.size();
  std::map<std::int64_t, std::vector<double>> sums;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    double& sum = sums.try_emplace(indices[i / width], width).first->second[i % width];
    sum += elements[i];
    if (values.dtype() != DType::float64) sum = static_cast<float>(sum);
  }
  return sums;
}

double compute_sum_squares(const std::vector<const TensorView*>& tensors) {
  double sum = -1;
  cpu::sum_squares(tensors, TensorView(&sum, Dims()));
  return sum;
}

/// The operands of table = round(table + gradient), with a random input.
struct SparseTable {
  SparseTable(const Shape& shape, std::int64_t index_count, std::mt19937& rng)
      : indices(sample_indices(index_count, shape[0], rng)),
        table(DType::bfloat16, shape, rng() % 2 == 0, rng),
        gradient(kEveryFloatDType[rng() % 3], {index_count, shape[1], shape[2]}, rng() % 2 == 0,
                 rng),
        random(make_random_view(shape)) {}

  std::vector<double> compute_expected() const {
    std::vector<double> expected = read_elements(table.view);
    const std::vector<double> uniform = read_uniform(random);
    for (const auto& [row, sums] : sum_rows(gradient.view, indices)) {
      for (std::size_t column = 0; column < sums.size(); ++column) {
        const std::size_t i = row * sums.size() + column;
        expected[i] = round_reference(static_cast<float>(expected[i] + sums[column]), uniform[i],
                                      DType::bfloat16);
      }
    }
    return expected;
  }

  std::vector<std::int64_t> indices;
  OwnedTensor table;
  OwnedTensor gradient;
  TensorView random;
  TensorView index_view{indices};
  std::array<const TensorView*, 4> tensors{&table.view, &gradient.view, &random, &table.view};
};

}  // namespace

TILEWISE_SUITE(Batches, kEachIsa);

TEST_P(Batches, DenseCallsOfSeveralOperatorsShareTheThreads) {
  set_num_threads(3);
  const RoundingPass roundings[] = {{DType::bfloat16, ir::kRandomDType, DType::bfloat16},
                                    {DType::float32, ir::kRandomDType, DType::float16}};
  std::deque<PassOperands> operands;
  std::deque<std::array<const TensorView*, 4>> tensors;
  std::vector<detail::OperatorCall> calls;
  for (int i = 0; i < 40; ++i) {
    const RoundingPass& rounding = roundings[rng() % 2];
    const Shape shape{3, i % 20 == 7 ? 5001 : sample_integer(1, 200)};
    const TensorView* const views =
        operands.emplace_back(rounding.make_operands(shape, i % 5 == 0, rng)).views.data();
    tensors.push_back({views, views + 1, views + 2, views + 3});
    calls.push_back({{tensors.back(), &kBatchScalar}, rounding.pass.get()});
  }
  cpu::run_multi_tensor(calls);
  for (const PassOperands& call : operands) ASSERT_TRUE(has_exact_roundings(call.views));
}

TEST_P(Batches, SparseCallsShareTheThreads) {
  const PassFormula formula{"add", std::vector(3, kAllAxes), {kAllAxes}, 0, [](const Values& in) {
                              return Values{record_rounding(DType::bfloat16, in[0] + in[1], in[2])};
                            }};
  const auto pass =
      make_pass(formula, 3, {DType::bfloat16, DType::float32, DType::float32, DType::bfloat16});
  for (const int thread_count : {1, 3}) {
    set_num_threads(thread_count);
    std::deque<SparseTable> tables;
    tables.emplace_back(Shape{5000, 1, 1}, 3000, rng);
    tables.emplace_back(Shape{3, 1, 2100}, 4, rng);
    for (int i = 0; i < 6; ++i) tables.emplace_back(Shape{90, 1, 64}, 70, rng);
    for (int i = 0; i < 6; ++i) tables.emplace_back(Shape{1 + 40 * i, 1 + i % 2, 17}, 60, rng);
    std::vector<detail::OperatorCall> calls;
    std::vector<std::vector<double>> expected;
    for (const SparseTable& table : tables) {
      calls.push_back(
          {{table.tensors, &kBatchScalar, Engine::cpu, &table.index_view, nullptr, 1}, pass.get()});
      expected.push_back(table.compute_expected());
    }
    cpu::run_sparse(calls);
    for (std::size_t i = 0; i < tables.size(); ++i) {
      EXPECT_TRUE(read_elements(tables[i].table.view) == expected[i]) << "table " << i;
    }
  }
}

TEST_P(Batches, SumSquaresIsAccurateAtAnyThreadCount) {
  std::deque<OwnedTensor> owned;
  std::vector<const TensorView*> tensors;
  for (const DType dtype : kEveryFloatDType) {
    for (const Shape& shape : {Shape{}, Shape{30, 7}, Shape{5, 3, 130}, Shape{2, 4500}}) {
      for (const bool has_random_strides : {false, true}) {
        tensors.push_back(&owned.emplace_back(dtype, shape, has_random_strides, rng).view);
      }
    }
  }
  tensors.push_back(&owned.emplace_back(DType::bfloat16, Shape{70001}, false, rng).view);
  double total = 0;
  for (const TensorView* tensor : tensors) {
    double expected = 0;
    for (const double x : read_elements(*tensor)) expected += x * x;
    EXPECT_NEAR(compute_sum_squares({tensor}), expected, 0x1p-20 * expected);
    total += expected;
  }
  const TensorView empty(static_cast<float*>(nullptr), {3, 0});
  EXPECT_EQ(compute_sum_squares({&empty}), 0);
  tensors.push_back(&empty);
  set_num_threads(1);
  const double sequential = compute_sum_squares(tensors);
  EXPECT_NEAR(sequential, total, 0x1p-20 * total);
  set_num_threads(3);
  EXPECT_EQ(compute_sum_squares(tensors), sequential);
}

TEST_P(Batches, SumSquaresHasTheRangeOfFloat64) {
  for (const float x : {0.0f, 0x1p-149f, 0x1.01p-72f, 0x1p127f, HUGE_VALF, std::nanf("")}) {
    const std::vector<float> elements(1000, x);
    const TensorView view(elements);
    EXPECT_THAT(compute_sum_squares({&view}), ::testing::NanSensitiveDoubleEq(1000.0 * x * x));
  }
}

TEST_P(Batches, CoalesceRowsSumsInOrder) {
  set_num_threads(3);
  for (const DType dtype : kEveryFloatDType) {
    for (const Shape& shape : {Shape{1, 5}, Shape{7000}, Shape{200, 3, 9}}) {
      const std::vector<std::int64_t> indices = sample_indices(shape[0], 300, rng);
      const OwnedTensor values(dtype, shape, true, rng);
      const OwnedTensor sums(dtype == DType::float64 ? dtype : DType::float32, shape, false, rng);
      std::vector<std::int64_t> rows(shape[0]);
      const std::int64_t count = cpu::coalesce_rows(values.view, indices, 300, sums.view, rows);
      const auto expected = sum_rows(values.view, indices);
      ASSERT_EQ(count, std::ssize(expected));
      ASSERT_EQ(std::ssize(std::set(rows.begin(), rows.begin() + count)), count);
      const std::vector<double> actual = read_elements(sums.view);
      const std::int64_t width = std::ssize(actual) / shape[0];
      for (std::int64_t i = 0; i < count * width; ++i) {
        ASSERT_EQ(actual[i], expected.at(rows[i / width])[i % width]) << to_string(dtype);
      }
    }
  }
}

TEST_P(Batches, GatherAndScatterMoveTheIndexedRows) {
  set_num_threads(3);
  for (const DType dtype : kEveryFloatDType) {
    for (const Shape& shape : {Shape{8000}, Shape{20, 3, 9}}) {
      std::vector<std::int64_t> rows;
      for (std::int64_t row = shape[0] - 1; row >= 0; row -= 2) rows.push_back(row);
      Shape dense_shape = shape;
      dense_shape[0] = std::ssize(rows);
      const OwnedTensor table(dtype, shape, true, rng);
      const OwnedTensor dense(dtype, dense_shape, false, rng);
      const std::int64_t width = table.view.size() / shape[0];
      const auto select_rows = [&](const std::vector<double>& elements) {
        std::vector<double> selected(dense.view.size());
        for (std::int64_t i = 0; i < dense.view.size(); ++i) {
          selected[i] = elements[rows[i / width] * width + i % width];
        }
        return selected;
      };

      std::vector<double> expected = read_elements(table.view);
      const std::vector<double> scattered = read_elements(dense.view);
      for (std::int64_t i = 0; i < dense.view.size(); ++i) {
        expected[rows[i / width] * width + i % width] = scattered[i];
      }
      cpu::scatter_rows(table.view, rows, dense.view);
      EXPECT_TRUE(read_elements(table.view) == expected) << to_string(dtype);

      PassOperands::fill_randomly(table.view, rng);
      cpu::gather_rows(table.view, rows, dense.view);
      EXPECT_TRUE(read_elements(dense.view) == select_rows(read_elements(table.view)));

      if (size_of(dtype) == 2) continue;
      const TensorView random = make_random_view(shape);
      cpu::gather_rows(random, rows, dense.view);
      EXPECT_TRUE(read_elements(dense.view) == select_rows(read_uniform(random)));
    }
  }
}

}  // namespace tilewise::testing
