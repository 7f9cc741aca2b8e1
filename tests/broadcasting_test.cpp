// C++ calls of users' formulas with broadcasting, mixed dtypes and reductions.
#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "probes.h"
#include "tilewise/errors.h"

namespace tilewise::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

namespace {

template <class T>
std::vector<T> copy_values(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

}  // namespace

TEST(Broadcasting, ReductionsGiveResultsOfTheirOwnShapes) {
  const std::vector<float> x{1, 2, 3, 6, 4, 2};
  const std::vector<long> labels{2, 1};
  std::vector<float> peak{5, 5};
  const auto [centered, column_sums, loss] =
      probes::row_statistics({x.data(), {2, 3}}, {labels.data(), {2, 1}}, {peak.data(), {2, 1}});
  EXPECT_THAT(peak, ElementsAre(5, 6));
  EXPECT_THAT(copy_values<float>(centered), ElementsAre(-1, 0, 1, 2, 0, -2));
  EXPECT_THAT(copy_values<float>(column_sums), ElementsAre(7, 6, 5));
  EXPECT_EQ(loss.view().rank(), 0);
  const double first = std::log(std::exp(1) + std::exp(2) + std::exp(3)) - 3;
  const double second = std::log(std::exp(6) + std::exp(4) + std::exp(2)) - 4;
  EXPECT_NEAR(loss.values<float>()[0], (first + second) / 2, 1e-6);
}

TEST(Broadcasting, Float64InputGivesFloat64Arithmetic) {
  const std::vector<double> x{1, 1 + 0x1p-40};
  const std::vector<signed char> labels{0};
  std::vector<bfloat16> peak(1);
  const auto [centered, column_sums, loss] = probes::row_statistics(x, labels, peak);
  EXPECT_THAT(copy_values<double>(centered), ElementsAre(-0x1p-41, 0x1p-41));
  EXPECT_EQ(peak[0], 1);
}

TEST(Broadcasting, OutputMayReplaceAnInputThatOtherPassesRead) {
  std::vector<float> x{1, 2, 3, 6, 4, 2}, peak(2), column_sums(3), loss(1);
  const std::vector<int> labels{0};
  const TensorView matrix(x.data(), {2, 3});
  probes::row_statistics(matrix, labels, {peak.data(), {2, 1}}, matrix, column_sums,
                         {loss.data(), Dims()});
  EXPECT_THAT(x, ElementsAre(-1, 0, 1, 2, 0, -2));
  EXPECT_THAT(column_sums, ElementsAre(7, 6, 5));
  EXPECT_THAT(peak, ElementsAre(3, 6));
}

TEST(Broadcasting, InvalidShapesChangeNothing) {
  std::vector<float> x(6, 1), peak(2, 0), wrong(4, 0);
  const TensorView matrix(x.data(), {2, 3});
  const TensorView rows(peak.data(), {2, 1});
  EXPECT_THAT([&] { return probes::row_statistics(matrix, wrong, rows); },
              ThrowsMessage<ValueError>(HasSubstr("the shapes [2, 3] and [4] do not broadcast")));
  EXPECT_THAT([&] { return probes::row_statistics(matrix, rows, std::span(wrong).first(1)); },
              ThrowsMessage<ValueError>(HasSubstr("shape [2, 1] to an array of shape [1]")));
  EXPECT_THAT(
      [&] { probes::row_statistics(matrix, matrix, rows, matrix, wrong, wrong); },
      ThrowsMessage<ValueError>(HasSubstr("column_sums has shape [4] but must have shape [3]")));
  EXPECT_THAT(peak, ElementsAre(0, 0));
}

}  // namespace tilewise::testing
