// Conversions to and from the 16-bit types, scalar and vector.
#include "tests/support.h"

namespace tilewise::testing {

TILEWISE_SUITE(Float16, kEachIsa);

TEST_P(Float16, KnownValues) {
  EXPECT_EQ(float16(1).bits, 0x3c00);
  EXPECT_EQ(float16(-65504).bits, 0xfbff);
  EXPECT_EQ(float16(0x1p-24f).bits, 1);
  EXPECT_EQ(float16(0x1p-25f).bits, 0);
  EXPECT_EQ(float16(65519.996f).bits, 0x7bff);
  EXPECT_EQ(float16(65520).bits, 0x7c00);
  EXPECT_EQ(float{float16(kInfinity)}, kInfinity);
  EXPECT_EQ(bfloat16(-1).bits, 0xbf80);
  EXPECT_EQ(bfloat16(0x1p-133f).bits, 1);
  EXPECT_EQ(bfloat16(0x1.ffp127f).bits, 0x7f80);
}

TEST_P(Float16, EveryValueRoundTripsThroughKernel) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Array x = make_all_values(dtype);
    const Array out(dtype, x.size());
    pows(x.view(), {.exponent = 1}, out.view());
    EXPECT_TRUE(are_identical({out}, {x}));
  }
}

/// Rounds through a kernel: one step of SGD from zero, with lr 1, stores -linear in var.
Array round_in_kernel(DType dtype, std::vector<float> values) {
  for (float& value : values) value = -value;
  Array var(dtype, std::ssize(values));
  std::vector<float> accum(values.size());
  apply_ftrl(var.view(), accum, values, Array(var).view(), {.lr = 1, .lr_power = 0});
  return var;
}

TEST_P(Float16, RoundsToNearestWithTiesToEven) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Array representable = make_all_values(dtype);
    std::vector<float> values;
    std::vector<float> nearest;
    for (std::int64_t i = 0; std::isfinite(representable[i + 1]); ++i) {
      const float sign = i % 3 == 2 ? -1 : 1;
      const float tie = representable[i] + (representable[i + 1] - representable[i]) / 2;
      for (const float value : {std::nextafter(tie, 0.0f), tie, std::nextafter(tie, kInfinity)}) {
        values.push_back(sign * value);
      }
      for (const std::int64_t index : {i, i + i % 2, i + 1})
        nearest.push_back(sign * representable[index]);
    }
    const Array vector = round_in_kernel(dtype, values);
    for (std::int64_t i = 0; i < vector.size(); ++i) {
      ASSERT_EQ(round_to_dtype(dtype, values[i]), nearest[i]) << values[i];
      ASSERT_EQ(vector[i], nearest[i]) << values[i];
    }
  }
}

TEST_P(Float16, NanWithAnyPayloadStaysNan) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const std::uint32_t bits : {0x7fffffffU, 0xffffffffU, 0x7f800001U}) {
      EXPECT_TRUE(std::isnan(round_to_dtype(dtype, std::bit_cast<float>(bits))));
      EXPECT_TRUE(std::isnan(round_in_kernel(dtype, {std::bit_cast<float>(bits)})[0]));
    }
  }
}

}  // namespace tilewise::testing
