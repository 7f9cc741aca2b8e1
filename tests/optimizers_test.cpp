// The optimizers' C++ calls. The Python tests compare each formula with its definition.
#include <numeric>

#include "tests/support.h"

namespace tilewise::testing {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Optimizers, AStepUpdatesTheWeightsOrWritesToOut) {
  std::vector<float> w{1, 2}, m(2), v(2), out(2);
  const std::vector<float> grad{4, -8};
  const AdamParams params{.step = {1}, .lr = 0.25, .beta1 = 0.5, .beta2 = 0.75, .eps = 0};
  EXPECT_EQ(apply_adam(w, m, v, grad, params).data(), reinterpret_cast<std::byte*>(w.data()));
  EXPECT_THAT(w, ElementsAre(0.75f, 2.25f));
  EXPECT_THAT(m, ElementsAre(2, -4));
  EXPECT_THAT(v, ElementsAre(4, 16));

  apply_sgd(w, grad, {.step = {.count = 2, .maximize = true, .grad_scale = 0.5}, .lr = 1}, out);
  EXPECT_THAT(w, ElementsAre(0.75f, 2.25f));
  EXPECT_THAT(out, ElementsAre(2.75f, -1.75f));
}

TEST(Optimizers, RowwiseAdagradHasOneSumForEachRow) {
  std::array<float, 4> w{};
  std::array<float, 2> sum{};
  const std::array<float, 4> grad{1, 7, 2, -2};
  apply_rowwise_adagrad({w.data(), {2, 2}}, {sum.data(), {2, 1}}, {grad.data(), {2, 2}},
                        {.step = {1}, .lr = 10, .eps = 0});
  EXPECT_THAT(sum, ElementsAre(25, 4));
  EXPECT_THAT(w, ElementsAre(-2, -14, -10, 10));
}

TEST(Optimizers, SmallUpdatesOfBfloat16WeightsAccumulate) {
  const std::vector<float> grad(4096, 1);
  const auto compute_mean_weight = [&](bool stochastic_rounding, Engine step_engine) {
    std::vector<bfloat16> w(grad.size(), bfloat16(1.0f));
    for (int count = 1; count <= 8; ++count) {
      const Step step{.count = count, .stochastic_rounding = stochastic_rounding};
      apply_sgd(w, grad, {.step = step, .lr = 0x1p-11}, step_engine);
    }
    return std::accumulate(w.begin(), w.end(), 0.0) / static_cast<double>(w.size());
  };
  EXPECT_NEAR(compute_mean_weight(true, Engine::cpu), 1 - 0x1p-8, 0x1p-12);
  EXPECT_EQ(compute_mean_weight(false, Engine::cpu), 1);
  EXPECT_EQ(compute_mean_weight(false, Engine::ascend_sim), 1);
  EXPECT_THAT([&] { compute_mean_weight(true, Engine::ascend_sim); },
              ThrowsMessage<ValueError>(HasSubstr("cannot run stochastic rounding")));
}

TEST(Optimizers, RequiredParametersHaveInvalidDefaults) {
  std::vector<float> w(2, 1), m(2), v(2);
  const std::vector<float> grad(2, 1);
  EXPECT_THAT([&] { apply_adam(w, m, v, grad, {}); },
              ThrowsMessage<ValueError>(HasSubstr("apply_adam: step is 0")));
  EXPECT_THAT([&] { apply_nadam(w, m, v, grad, {.step = {1}}); },
              ThrowsMessage<ValueError>(HasSubstr("apply_nadam: mu_product is nan")));
  EXPECT_THAT(w, Each(1));
}

}  // namespace tilewise::testing
