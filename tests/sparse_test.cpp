// A sparse step is the dense step on the indexed rows, with their gradients summed in float32.
#include <map>

#include "tests/support.h"

namespace tilewise::testing {

TILEWISE_SUITE(Sparse, kEachSparseEngine);

constexpr FtrlParams kParams{.lr = 0.1f, .l1 = 0.2f};

AssertionResult matches_dense_step(DTypes dtypes, const Shape& shape, const Shape& rows,
                                   std::mt19937& rng) {
  Shape grad_shape = shape;
  grad_shape[0] = std::ssize(rows);
  const std::array layouts{RandomLayout(shape, false, rng), RandomLayout(shape, false, rng),
                           RandomLayout(shape, false, rng), RandomLayout(grad_shape, true, rng)};
  std::int64_t storage_size = 0;
  for (const RandomLayout& layout : layouts)
    storage_size = std::max(storage_size, layout.storage_size);
  const Arrays actual =
      make_test_case("apply_ftrl", {}).make_typical_arrays(dtypes, storage_size, rng);
  const Arrays expected(actual.begin(), actual.end());
  const auto view = [&](int k) { return layouts[k].view(actual[k]); };

  const Array gradients = gather_elements(view(3));
  const std::int64_t width = gradients.size() / std::ssize(rows);
  std::map<std::int64_t, float> sums;  // Keyed by flat index in the table.
  for (std::int64_t i = 0; i < gradients.size(); ++i) {
    sums[rows[i / width] * width + i % width] += gradients[i];
  }
  // At lr_power -0.5 a 16-bit step may round differently, so both sides keep float32 state.
  std::array<std::vector<float>, 4> dense;
  std::array<std::vector<std::byte*>, 3> element_addresses;
  for (int k = 0; k < 3; ++k) {
    element_addresses[k] = list_addresses(layouts[k].view(expected[k]));
    for (const auto& [index, sum] : sums)
      dense[k].push_back(load(actual[k].dtype(), element_addresses[k][index]));
  }
  for (const auto& [index, sum] : sums) dense[3].push_back(sum);
  call_operator(apply_ftrl, kParams, {dense[0], dense[1], dense[2], dense[3], dense[0]});
  for (int k = 0; k < 3; ++k) {
    std::size_t i = 0;
    for (const auto& [index, sum] : sums)
      store(actual[k].dtype(), element_addresses[k][index], dense[k][i++]);
  }

  const std::vector<std::int32_t> reversed(rows.rbegin(), rows.rend());
  const TensorView int32_indices(&reversed.back(), {std::ssize(rows)}, {-1});
  call_sparse_ftrl(view(0), view(1), view(2), view(3), rng() % 2 == 0 ? int32_indices : rows,
                   kParams);
  return are_identical(actual, expected) << " with shape " << ::testing::PrintToString(shape);
}

TEST_P(Sparse, RandomTablesWithRepeatedRows) {
  const std::vector<std::pair<Shape, int>> cases{
      {{1}, 5},           {{9}, 30},        {{70000}, 12000},
      {{3000, 16}, 2500}, {{40, 3}, 900},   {{20, 2, 3, 5}, 60},
      {{5, 4000}, 9},     {{300, 1, 7}, 1}, {{600}, 49}};
  for (const DType dtype : kFloatDTypes) {
    for (const auto& [shape, count] : cases) {
      Shape rows(count);
      for (std::int64_t& row : rows) row = sample_integer(0, sample_integer(0, shape[0] - 1));
      set_num_threads(static_cast<int>(sample_integer(1, 4)));
      ASSERT_TRUE(matches_dense_step({dtype, DType::float32}, shape, rows, rng));
    }
  }
}

TEST_P(Sparse, DistinctRowsMatchDenseStepExactly) {
  constexpr std::int64_t kRows = 500;
  Shape reversed_rows;
  for (std::int64_t row = kRows; row-- > 0;) reversed_rows.push_back(row);
  for (const float power : {-0.5f, -0.3f, 0.0f}) {
    const FtrlParams params{.lr = 0.1f, .lr_power = power};
    for_each_dtype(
        {make_test_case("apply_ftrl", {})}, [&](const OperatorTestCase& ftrl, DTypes dtypes) {
          const Arrays dense = make_sweep_arrays(ftrl, dtypes, kRows, rng);
          Arrays sparse = dense;
          call_operator(apply_ftrl, params, ftrl.make_call_views(dense));
          call_sparse_ftrl(sparse[0].view(), sparse[1].view(), sparse[2].view(),
                           sparse[3].view({kRows}, {-1}, kRows - 1), reversed_rows, params);
          EXPECT_TRUE(are_identical(sparse, dense));
        });
  }
}

TEST_P(Sparse, SumsInFloat32AndInInputOrder) {
  // In bfloat16 the sum would stall at 256. In another order, 2^30 would absorb the ones.
  std::vector<bfloat16> grad(1002, bfloat16(1));
  grad[0] = bfloat16(0x1p30f);
  grad[1] = bfloat16(-0x1p30f);
  std::array var{bfloat16(0)};
  std::array accum{bfloat16(0)};
  std::array linear{bfloat16(0)};
  call_sparse_ftrl(var, accum, linear, grad, Shape(grad.size(), 0), {.lr = 1});
  EXPECT_EQ(linear[0], 1000);
}

}  // namespace tilewise::testing
