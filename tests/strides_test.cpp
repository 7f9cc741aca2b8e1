// A strided call matches a contiguous call on the same elements, and writes no other memory.
#include "tests/support.h"

namespace tilewise::testing {

TILEWISE_SUITE(Strides, kEachEngine);

AssertionResult matches_contiguous_call(const OperatorTestCase& test_case, DTypes dtypes,
                                        const Shape& shape, bool in_place, std::mt19937& rng) {
  std::vector<RandomLayout> layouts;
  std::int64_t storage_size = 0;
  for (const Operand& operand : test_case.operands) {
    const bool reuses_layout = !layouts.empty() && operand.role != Role::input && rng() % 3 == 0 &&
                               test_case.operands[0].role == Role::variable;
    layouts.push_back(reuses_layout
                          ? layouts[0]
                          : RandomLayout(shape, operand.role == Role::input && !in_place, rng));
    storage_size = std::max(storage_size, layouts.back().storage_size);
  }
  const Arrays actual = test_case.make_typical_arrays(dtypes, storage_size, rng);
  const Arrays expected(actual.begin(), actual.end());
  const auto view = [&](const Arrays& arrays, std::size_t k) {
    if (in_place && k + 1 == arrays.size()) k = 0;
    return layouts[k].view(arrays[k]);
  };

  Arrays flat;
  std::vector<TensorView> views;
  for (std::size_t k = 0; k < actual.size(); ++k) {
    views.push_back(view(actual, k));
    flat.push_back(gather_elements(views.back()));
  }
  test_case.run(views);
  test_case.run(make_views(flat));
  for (std::size_t k = 0; k < actual.size(); ++k) {
    if (!is_written(test_case.operands[k].role)) continue;
    std::int64_t i = 0;
    for (std::byte* address : list_addresses(view(expected, k)))
      store(flat[k].dtype(), address, flat[k][i++]);
  }
  return are_identical(actual, expected) << " with shape " << ::testing::PrintToString(shape);
}

TEST_P(Strides, RandomLayoutsOfEveryRank) {
  for_each_dtype(list_benchmark_cases(), [&](const OperatorTestCase& test_case, DTypes dtypes) {
    for (int rank = 0; rank <= kMaxRank; ++rank) {
      Shape shape;
      std::int64_t max_extent = 1500;
      for (int dim = 0; dim < rank; ++dim) {
        shape.push_back(sample_integer(1, std::min(max_extent, std::int64_t{rank <= 3 ? 300 : 4})));
        max_extent /= shape.back();
      }
      std::shuffle(shape.begin(), shape.end(), rng);
      ASSERT_TRUE(matches_contiguous_call(test_case, dtypes, shape, rng() % 3 == 0, rng));
    }
  });
}

TEST_P(Strides, ManyTilesOnSeveralThreads) {
  const std::vector<Shape> shapes{{70001}, {301, 259}, {2, 35000}, {17000, 2, 2}, {5, 130, 131}};
  for_each_dtype(
      {make_test_case("softshrink", {}), make_test_case("apply_ftrl", {{"lr", 0.1f}})},
      [&](const OperatorTestCase& test_case, DTypes dtypes) {
        for (const Shape& shape : shapes) {
          set_num_threads(static_cast<int>(sample_integer(2, 5)));
          ASSERT_TRUE(matches_contiguous_call(test_case, dtypes, shape, rng() % 3 == 0, rng));
        }
      });
}

TEST_P(Strides, ColumnBlocksOfOneTable) {
  const OperatorTestCase ftrl = make_test_case("apply_ftrl", {{"lr", 0.1f}});
  for (const std::int64_t width : {1, 5, 16, 200}) {
    constexpr std::int64_t kRows = 150;
    const Arrays before = ftrl.make_typical_arrays({DType::float32}, kRows * width, rng);
    const Array table(DType::float32, kRows * 3 * width);
    std::vector<TensorView> blocks;
    for (std::int64_t k = 0; k < 3; ++k) {
      blocks.push_back(table.view({kRows, width}, {3 * width, 1}, k * width));
      pows(before[k].view({kRows, width}), {.exponent = 1}, blocks.back());
    }
    call_operator(apply_ftrl, {.lr = 0.1f},
                  {blocks[0], blocks[1], blocks[2], before[3].view({kRows, width}), blocks[0]});
    const Arrays after = run_contiguous(ftrl, before);
    EXPECT_TRUE(are_identical(
        {gather_elements(blocks[0]), gather_elements(blocks[1]), gather_elements(blocks[2])},
        {after[4], after[1], after[2]}));
  }
}

}  // namespace tilewise::testing
