// The C++ interface, used as the docs show it.
#include <dlpack/dlpack.h>

#include "tests/support.h"

namespace tilewise::testing {

static_assert(std::is_invocable_v<decltype(softshrink), std::vector<float>>);
static_assert(!std::is_invocable_v<decltype(pows), std::vector<float>>, "the exponent is required");
static_assert(!std::is_convertible_v<std::vector<long double>&, TensorView>);

TEST(Api, VectorsSpansAndArrays) {
  const std::vector<float> x{-2, 0.25f, 3};
  std::array<float, 3> y{};
  EXPECT_EQ(softshrink(x, {.lambd = 1}, y).data(), reinterpret_cast<std::byte*>(y.data()));
  EXPECT_THAT(y, ElementsAre(-1, 0, 2));
  pows(y, {.exponent = 2}, std::span(y));
  EXPECT_THAT(y, ElementsAre(1, 0, 4));
  asinh_grad(std::array{0.0f, 0.0f, kInfinity}, x, y);
  EXPECT_THAT(y, ElementsAre(-2, 0.25f, 0));
}

TEST(Api, AllocatedResultsChain) {
  const Tensor y = pows(softshrink(std::vector{float16(2.5f), float16(-0.25f)}), {.exponent = 3});
  EXPECT_EQ(y.values<float16>()[0], 8);
  EXPECT_EQ(y.values<float16>()[1], 0);
}

TEST(Api, AllocatedResultPreservesDimensionOrder) {
  const Array x(DType::float32, 240);
  const auto get_strides = [](const Tensor& result) {
    return Shape(result.view().strides().begin(), result.view().strides().end());
  };
  const TensorView channels_last = x.view({2, 3, 4, 5}, {60, 1, 15, 3});
  const TensorView broadcast = x.view({2, 3, 4, 5}, {0, 1, 0, 0});
  EXPECT_THAT(get_strides(softshrink(channels_last)), ElementsAre(60, 1, 15, 3));
  EXPECT_THAT(get_strides(softshrink_grad(broadcast, channels_last)), ElementsAre(60, 1, 15, 3));
  EXPECT_THAT(get_strides(softshrink(broadcast)), ElementsAre(60, 20, 5, 1));
  EXPECT_THAT(get_strides(softshrink(x.view({3, 4}, {-2, 20}, 4))), ElementsAre(1, 3));
}

TEST(Api, ScalarsAndEmptyTensors) {
  const float x = 3;
  const Tensor scalar = pows({&x, {}}, {.exponent = 2});
  EXPECT_EQ(scalar.view().rank(), 0);
  EXPECT_EQ(scalar.values<float>()[0], 9);
  const Tensor empty = softshrink({static_cast<float*>(nullptr), {4, 0, 2}});
  EXPECT_EQ(empty.view().rank(), 3);
  EXPECT_TRUE(empty.values<float>().empty());
}

TEST(Api, FtrlOnlyReadsVarWhenGivenOut) {
  const std::vector<float> var{1};
  std::vector<float> accum{9}, linear{0}, grad{4};
  apply_ftrl(var, accum, linear, grad, {.lr = 1}, grad);
  EXPECT_THAT((std::array{var[0], accum[0], linear[0], grad[0]}), ElementsAre(1, 25, 2, -0.4f));
}

TEST(Api, DLPackTensors) {
  std::vector<float> data{0, 1, 2, 3, 4};
  Shape shape{2, 2};
  Shape transposed{1, 2};
  DLManagedTensor managed{};
  DLTensor& x = managed.dl_tensor;
  x = {data.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)};
  std::vector<float> out(4);
  pows(x, {.exponent = 2}, {out.data(), shape});
  EXPECT_THAT(out, ElementsAre(1, 4, 9, 16));
  x.strides = transposed.data();
  pows(managed, {.exponent = 2}, {out.data(), shape});
  EXPECT_THAT(out, ElementsAre(1, 9, 4, 16));

  // The members of DLManagedTensorVersioned, which DLPack has only from 1.0.
  const struct {
    std::uint64_t flags;
    DLTensor dl_tensor;
  } read_only{1, x};
  EXPECT_THROW(softshrink(x, {}, read_only), ValueError);

  x.dtype.bits = 64;
  EXPECT_THAT([&] { (void)softshrink(x); },
              ::testing::ThrowsMessage<TypeError>(::testing::HasSubstr("x is float64")));
}

}  // namespace tilewise::testing
