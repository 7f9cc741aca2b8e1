#include <random>

#include "support.h"

namespace {

constexpr RoundMode kNone = RoundMode::CAST_NONE, kRint = RoundMode::CAST_RINT,
                    kFloor = RoundMode::CAST_FLOOR, kCeil = RoundMode::CAST_CEIL,
                    kRound = RoundMode::CAST_ROUND, kTrunc = RoundMode::CAST_TRUNC,
                    kOdd = RoundMode::CAST_ODD;

template <class To, class From>
std::vector<To> run_cast(const std::vector<From>& values, RoundMode mode) {
  std::vector<To> results;
  run_on_core([&](TestPipe& pipe) {
    const auto y = pipe.allocate_uninitialized<To>(values.size());
    SetDeqScale(half(0.5f));
    Cast(y, pipe.make_tensor(values), mode, values.size());
    results = read_values<To>(y, values.size());
  });
  return results;
}

/// Samples floats between adjacent values of NarrowType, where each mode's result is known.
template <class NarrowType>
void check_narrowing(RoundMode mode) {
  std::mt19937 rng(3);
  std::vector<float> inputs;
  std::vector<float> expected;
  while (inputs.size() < 8000) {
    NarrowType toward_zero, away_from_zero;
    toward_zero.storage.bits = static_cast<uint16_t>(rng());
    away_from_zero.storage.bits = toward_zero.storage.bits + 1;
    if (!std::isfinite(toward_zero.ToFloat()) || !std::isfinite(away_from_zero.ToFloat())) continue;
    const int quarters = static_cast<int>(rng() % 4);
    const bool is_even = toward_zero.storage.bits % 2 == 0, is_positive = away_from_zero > 0;
    const bool rounds_away = mode == kFloor   ? !is_positive
                             : mode == kCeil  ? is_positive
                             : mode == kRound ? quarters >= 2
                             : mode == kOdd
                                 ? is_even
                                 : mode != kTrunc && (quarters == 3 || (quarters == 2 && !is_even));
    inputs.push_back(toward_zero +
                     (away_from_zero.ToFloat() - toward_zero) / 4 * static_cast<float>(quarters));
    expected.push_back(quarters > 0 && rounds_away ? away_from_zero : toward_zero);
  }
  EXPECT_EQ(run_cast<float>(run_cast<NarrowType>(inputs, mode), kNone), expected)
      << static_cast<int>(mode);
}

}  // namespace

TEST(Cast, NarrowsInEveryMode) {
  for (const RoundMode mode : {kRint, kFloor, kCeil, kRound, kTrunc}) {
    check_narrowing<half>(mode);
    check_narrowing<bfloat16_t>(mode);
  }
  check_narrowing<half>(kNone);
  check_narrowing<half>(kOdd);
}

TEST(Cast, OverflowAndNan) {
  const float signalling = __builtin_bit_cast(float, 0x7f800001);
  for (const RoundMode mode : {kRint, kRound}) {
    EXPECT_THAT(run_cast<float>(run_cast<half, float>({65520, -1e9, signalling}, mode), kNone),
                ElementsAre(kInf, -kInf, IsNan()));
    EXPECT_THAT(run_cast<float>(run_cast<bfloat16_t, float>({3.4e38f, signalling}, mode), kNone),
                ElementsAre(kInf, IsNan()));
  }
  EXPECT_THAT((run_cast<half, float>({1e9, -1e9}, kFloor)), ElementsAre(65504, -kInf));
}

TEST(Cast, ToIntegers) {
  const std::vector<float> x{2.5, -2.5, 3.5, -0.7, 1e30, -kInf, NAN};
  EXPECT_THAT(run_cast<int16_t>(x, kRint), ElementsAre(2, -2, 4, -1, 32767, -32768, 0));
  EXPECT_THAT(run_cast<int32_t>(x, kRound), ElementsAre(3, -3, 4, -1, INT32_MAX, INT32_MIN, 0));
  EXPECT_THAT(run_cast<int64_t>(x, kCeil), ElementsAre(3, -2, 4, 0, INT64_MAX, INT64_MIN, 0));
  EXPECT_THAT(run_cast<uint8_t>(run_cast<half>(x, kNone), kFloor),
              ElementsAre(2, 0, 3, 0, 255, 0, 0));
  EXPECT_THAT(run_cast<int8_t>(run_cast<half>(x, kNone), kTrunc),
              ElementsAre(2, -2, 3, 0, 127, -128, 0));
  EXPECT_THAT((run_cast<int32_t, bfloat16_t>({-1.5f}, kTrunc)), ElementsAre(-1));
  EXPECT_THAT((run_cast<int16_t, int32_t>({70000, -5}, kNone)), ElementsAre(32767, -5));
  EXPECT_THAT((run_cast<int32_t, int64_t>({-(1LL << 40), 5}, kNone)), ElementsAre(INT32_MIN, 5));
  EXPECT_FALSE(std::signbit(run_cast<float>(x, kTrunc)[3]));
}

TEST(Cast, FromIntegers) {
  EXPECT_THAT((run_cast<float, int64_t>({(1LL << 60) + 1}, kCeil)), ElementsAre(0x1.000002p60f));
  EXPECT_THAT((run_cast<float, int32_t>({(1 << 24) + 1}, kRound)), ElementsAre(0x1.000002p24f));
  EXPECT_THAT((run_cast<half, int16_t>({2049, -2049}, kFloor)), ElementsAre(2048, -2050));
  EXPECT_THAT((run_cast<half, int32_t>({7}, kNone)), ElementsAre(3.5));
  EXPECT_THAT((run_cast<half, uint8_t>({200}, kNone)), ElementsAre(200));
}

TEST(Cast, PackedInt4) {
  run_on_core([](TestPipe& pipe) {
    const auto x = pipe.make_tensor<half>({1, -2, 100, -100});
    const auto bytes = pipe.allocate_uninitialized<uint8_t>(32);
    Cast(bytes.ReinterpretCast<int4b_t>(), x, kNone, 4);
    EXPECT_THAT(read_values(bytes, 2), ElementsAre(0xe1, 0x87));
    Cast(x, bytes.ReinterpretCast<int4b_t>(), kNone, 4);
    EXPECT_THAT(read_values(x, 4), ElementsAre(1, -2, 7, -8));
  });
}

TEST(Cast, InPlaceAndInMaskForm) {
  run_on_core([](TestPipe& pipe) {
    const auto x = pipe.make_tensor(make_sequence(512));
    const auto halves = x.ReinterpretCast<half>();
    Cast(halves, x, kNone, 512);
    DataCopy(halves[512], halves, 512);
    const auto y = pipe.allocate_uninitialized(512);
    Cast(y, halves, kNone, 64, 8, {1, 1, 8, 4});
    Cast(x, halves[512], kNone, 512);
    EXPECT_EQ(read_values<float>(x, 512), make_sequence(512));
    EXPECT_EQ(read_values<float>(y, 512), make_sequence(512));
  });
}

TEST(Cast, ScalarTypes) {
  half h = 2;
  static_assert(std::is_same_v<decltype(h * h - h), half> &&
                std::is_same_v<decltype(h * 2.0f), float>);
  static_assert(sizeof(half) == 2 && std::is_trivial_v<bfloat16_t>);
  h += 2047;
  EXPECT_EQ(static_cast<int>(h--), 2048);
  EXPECT_TRUE(-h < half(0.0) && h == 2047);
  EXPECT_EQ(ToFloat(ToBfloat16(257) + bfloat16_t(0)), 256);
}
