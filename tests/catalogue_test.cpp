// The C++ interface of the catalogue. The Python tests cover each operator's values.
#include <cmath>

#include "tests/support.h"

namespace tilewise::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Catalogue, TakesNamedChoices) {
  const std::vector<float> x{-1, 2};
  const Tensor exact = nn::gelu(x);
  const Tensor approximate = nn::gelu(x, {.approximate = "tanh"});
  EXPECT_FLOAT_EQ(exact.values<float>()[0], -0.15865525f);
  EXPECT_FLOAT_EQ(approximate.values<float>()[0], -0.15880801f);
  EXPECT_THAT([&] { (void)nn::gelu(x, {.approximate = "erf"}); },
              ThrowsMessage<ValueError>(
                  HasSubstr("gelu: approximate is 'erf' but must be one of 'none', 'tanh'")));
}

TEST(Catalogue, OmitsOptionalOperands) {
  const std::vector<float> bias{10, 20};
  std::vector<float> x{1, 3, 7, 3};
  const TensorView rows(x.data(), {2, 2});
  nn::layer_norm(rows, std::nullopt, bias, {.normalized_shape = {2}, .eps = 0}, rows);
  EXPECT_THAT(x, ElementsAre(9, 21, 11, 19));
  EXPECT_THAT([&] { nn::layer_norm(rows, x, bias, {.normalized_shape = {2}}, rows); },
              ThrowsMessage<ValueError>(HasSubstr("weight has shape [4] but must have shape [2]")));
}

TEST(Catalogue, CrossEntropyReturnsFloat32AndChecksLabels) {
  const std::vector<bfloat16> values(8, bfloat16(1.0f));
  const TensorView logits(values.data(), {2, 4});
  const Tensor loss = nn::cross_entropy(logits, std::array{3, -100}, std::nullopt);
  EXPECT_FLOAT_EQ(loss.values<float>()[0], std::log(4.0f));
  EXPECT_THAT(
      [&] {
        nn::cross_entropy(logits, std::array{3, 4}, std::nullopt, {}, loss);
      },
      ThrowsMessage<ValueError>(HasSubstr("target")));
  EXPECT_FLOAT_EQ(loss.values<float>()[0], std::log(4.0f));
}

TEST(Catalogue, RotatesInPlace) {
  std::vector<float> x{1, 2, 3, 4};
  nn::apply_rotary(x, std::vector<float>(4, 2), std::vector<float>(4, 1), x);
  EXPECT_THAT(x, ElementsAre(-1, 0, 7, 10));
}

TEST(Catalogue, DropoutKeepsOrZeroesEachElement) {
  const Tensor result = nn::dropout(std::vector<float>(1000, 3), {.p = 0.25, .seed = 7});
  const auto kept_count = std::ranges::count(result.values<float>(), 4.0f);
  EXPECT_NEAR(static_cast<double>(kept_count), 750, 50);
  EXPECT_EQ(std::ranges::count(result.values<float>(), 0.0f), 1000 - kept_count);
}

}  // namespace tilewise::testing
