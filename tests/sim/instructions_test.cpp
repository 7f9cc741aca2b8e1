// The results and addressing of each vector instruction.
#include <random>

#include "support.h"

namespace {

template <class T>
void check_arithmetic(double tolerance) {
  run_on_core([&](TestPipe& pipe) {
    constexpr int kCount = 203;
    std::vector<T> a_values, b_values;
    for (int i = 0; i < kCount; ++i)
      a_values.push_back(0.25 + i / 32.0), b_values.push_back(3.0625 - i / 8.0);
    const auto a = pipe.make_tensor(a_values), b = pipe.make_tensor(b_values),
               y = pipe.allocate_uninitialized<T>(kCount);
    const T scalar = 1.5;
    const auto expect_results = [&](int line, double (*formula)(double, double),
                                    double extra_tolerance = 0) {
      for (int i = 0; i < kCount; ++i) {
        const double exact = formula(a_values[i], b_values[i]);
        ASSERT_NEAR(y.GetValue(i), exact, (tolerance + extra_tolerance) * std::abs(exact))
            << line << ": " << i;
      }
      Duplicate(y, T(2), kCount);
    };
#define CHECK(call, formula, ...)                                                                 \
  call,                                                                                           \
      expect_results(                                                                             \
          __LINE__, []([[maybe_unused]] double p, [[maybe_unused]] double q) { return formula; }, \
          __VA_ARGS__)
    CHECK(Add(y, a, b, kCount), p + q, 0);
    CHECK(Sub(y, a, b, kCount), p - q, 0);
    CHECK(Mul(y, a, b, kCount), p * q, 0);
    CHECK(Div(y, a, b, kCount), p / q, 0);
    CHECK(Max(y, a, b, kCount), std::max(p, q), 0);
    CHECK(Min(y, a, b, kCount), std::min(p, q), 0);
    CHECK(AddRelu(y, a, b, kCount), std::max(p + q, 0.0), 0);
    CHECK(SubRelu(y, a, b, kCount), std::max(p - q, 0.0), 0);
    CHECK(Adds(y, b, scalar, kCount), q + 1.5, 0);
    CHECK(Muls(y, b, scalar, kCount), q * 1.5, 0);
    CHECK(Maxs(y, b, scalar, kCount), std::max(q, 1.5), 0);
    CHECK(Mins(y, b, scalar, kCount), std::min(q, 1.5), 0);
    CHECK(LeakyRelu(y, b, scalar, kCount), q >= 0 ? q : q * 1.5, 0);
    CHECK(Relu(y, b, kCount), std::max(q, 0.0), 0);
    CHECK(Abs(y, b, kCount), std::abs(q), 0);
    CHECK(Exp(y, a, kCount), std::exp(p), 0);
    CHECK(Ln(y, a, kCount), std::log(p), 0);
    CHECK(Sqrt(y, a, kCount), std::sqrt(p), 0);
    CHECK(Rsqrt(y, a, kCount), 1 / std::sqrt(p), 0x1p-9);
    CHECK(Reciprocal(y, a, kCount), 1 / p, 0x1p-9);
    CHECK(Axpy(y, a, scalar, kCount), 2 + p * 1.5, 0);
    CHECK(MulAddDst(y, a, b, kCount), 2 + p * q, 0);
    CHECK(FusedMulAdd(y, a, b, kCount), p * 2 + q, 0);
    CHECK(MulAddRelu(y, a, b, kCount), std::max(p * 2 + q, 0.0), 0);
    CHECK(Floor(y, b, kCount), std::floor(q), 0);
    CHECK(Ceil(y, b, kCount), std::ceil(q), 0);
    CHECK(Round(y, a, kCount), std::nearbyint(p), 0);
    CHECK(Trunc(y, b, kCount), std::trunc(q), 0);
    CHECK(Sign(y, b, kCount), q > 0 ? 1.0 : -1.0, 0);
    CHECK(Log2(y, a, pipe.allocate_uninitialized<uint8_t>(256), kCount), std::log2(p), 0);
    CHECK(Sin(y, b), std::sin(q), 0);
    CHECK(Cos(y, b, pipe.allocate_uninitialized<uint8_t>(256)), std::cos(q), 0);
    CHECK(Sigmoid(y, a, kCount), 1 / (1 + std::exp(-p)), 0);
    CHECK(Erf(y, b, kCount), std::erf(q), 0);
    CHECK(Asinh(y, b, kCount), std::asinh(q), 0);
    CHECK(Fmod(y, b, a, kCount), std::fmod(q, p), 0);
    CHECK(Power(y, a, scalar, kCount), std::pow(p, 1.5), 0);
    CHECK(Power(y, scalar, a, kCount), std::pow(1.5, p), 0);
#undef CHECK
  });
}

}  // namespace

TEST(Instructions, FloatArithmetic) { check_arithmetic<float>(0x1.8p-23); }
TEST(Instructions, HalfArithmetic) { check_arithmetic<half>(0x1.4p-11); }

TEST(Instructions, SpecialValues) {
  run_on_core([](TestPipe& pipe) {
    const auto a = pipe.make_tensor<float>({NAN, 1, 0.0f, -0.0f}),
               b = pipe.make_tensor<float>({1, NAN, -0.0f, 0.0f});
    const auto y = pipe.allocate_uninitialized(8);
    const auto words = y.ReinterpretCast<uint32_t>();
    Max(y, a, b, 4);
    EXPECT_THAT(read_values(y, 2), Each(IsNan()));
    EXPECT_THAT(read_values(words[2], 2), Each(0));
    Min(y, a, b, 4);
    EXPECT_THAT(read_values(y, 2), Each(IsNan()));
    EXPECT_THAT(read_values(words[2], 2), Each(0x80000000));
    Ln(y, pipe.make_tensor<float>({-0.0f, -1, kInf, 0x1p-149f}), 4);
    EXPECT_THAT(read_values<float>(y, 4),
                ElementsAre(-kInf, IsNan(), kInf, testing::FloatEq(-103.27893f)));
    Reciprocal(y, pipe.make_tensor<float>({-0.0f, kInf, 0x1.fffffep127f, 3}), 4);
    EXPECT_THAT(read_values(y, 3), ElementsAre(-kInf, 0, 0x1p-128));
    EXPECT_GT(std::abs(3 * y.GetValue(3) - 1), 1e-4);
  });
}

TEST(Instructions, Integers) {
  run_on_core([](TestPipe& pipe) {
    const auto a = pipe.make_tensor<int16_t>({32767, -32767, 0x4001, -6}),
               y = pipe.allocate_uninitialized<int16_t>(4);
    Adds<int16_t>(y, a, 1, 4);
    EXPECT_THAT(read_values(y, 4), ElementsAre(-32768, -32766, 0x4002, -5));
    ShiftLeft<int16_t>(y, a, 1, 4);
    EXPECT_THAT(read_values(y, 4), ElementsAre(32766, -32766, 2, -12));
    ShiftRight<int16_t>(y, a, 2, 4);
    EXPECT_THAT(read_values(y, 4), ElementsAre(8191, -8192, 0x1000, -2));
    Arange<int16_t>(y, 5, -2, 4);
    EXPECT_THAT(read_values(y, 4), ElementsAre(5, 3, 1, -1));

    const auto wide = pipe.make_tensor<int32_t>({0x70003, 0x70003}),
               mask = pipe.make_tensor<int32_t>({0x10001, 0x10001});
    And(wide, wide, mask, 2);
    EXPECT_THAT(read_values(wide, 2), ElementsAre(0x10001, 0x70003));
    Power(wide, pipe.make_tensor<int32_t>({-3, 3}), pipe.make_tensor<int32_t>({3, 21}), 2);
    EXPECT_THAT(read_values(wide, 2), ElementsAre(-27, 1870418611));

    SetSaturationFlag(true);
    Muls<int16_t>(y, a, 2, 2);
    EXPECT_THAT(read_values(y, 2), ElementsAre(32767, -32768));
    const auto halves = pipe.make_tensor<half>({60000, -60000, NAN});
    Add(halves, halves, halves, 3);
    EXPECT_THAT(read_values(halves, 3), ElementsAre(65504, -65504, 0));
  });
}

TEST(Instructions, MaskFormsMatchTheAddressFormula) {
  std::mt19937_64 rng(7);
  const auto check_type = [&](auto element) {
    using T = decltype(element);
    constexpr int kSize = 16384 / sizeof(T), kLanesPerBlock = 32 / sizeof(T),
                  kLanes = 8 * kLanesPerBlock;
    const auto sample = [&](int low, int high) {
      return low + static_cast<int>(rng() % (high - low + 1));
    };
    const int form = sample(0, 3), repeats = sample(0, 5), block = sample(1, 3),
              leading_lanes = sample(0, 140);
    const BinaryRepeatParams p{block,         sample(0, 3),
                               sample(0, 2),  8 * block + sample(0, 1),
                               sample(0, 20), 4 * sample(0, 2)};
    uint64_t words[2] = {rng() | rng(), sample(0, 1) * ~0ULL};
    const int total_lanes = repeats * kLanes + leading_lanes % 7;

    std::vector<double> expected(kSize, -1);
    for (int n = 0; n < (form == 3 ? total_lanes : repeats * kLanes); ++n) {
      const int lane = n % kLanes;
      const auto get_index = [&](int block_stride, int repeat_stride) {
        return (n / kLanes * repeat_stride + lane / kLanesPerBlock * block_stride) *
                   kLanesPerBlock +
               lane % kLanesPerBlock;
      };
      if (form == 3 ||
          (form == 0 ? lane < leading_lanes : (words[lane / 64] >> lane % 64 & 1) != 0)) {
        expected[get_index(p.dstBlkStride, p.dstRepStride)] =
            3 * get_index(p.src0BlkStride, p.src0RepStride) -
            get_index(p.src1BlkStride, p.src1RepStride);
      }
    }
    run_on_core([&](TestPipe& pipe) {
      const auto a = pipe.allocate_uninitialized<T>(kSize),
                 b = pipe.allocate_uninitialized<T>(kSize),
                 y = pipe.allocate_uninitialized<T>(kSize);
      CreateVecIndex(b, T(0), kSize);
      Muls(a, b, T(3), kSize);
      Duplicate(y, T(-1), kSize);
      if (form == 0) Sub(y, a, b, leading_lanes, repeats, p);
      if (form == 1) Sub(y, a, b, words, repeats, p);
      if (form == 2) SetVectorMask<T>(words[1], words[0]);
      if (form == 3) SetMaskCount(), SetVectorMask<T, MaskMode::COUNTER>(total_lanes);
      if (form >= 2) Sub<T, false>(y, a, b, MASK_PLACEHOLDER, repeats, p);
      SetMaskNorm();
      EXPECT_EQ(read_values(y, kSize), expected) << "form " << form;
    });
  };
  for (int trial = 0; trial < 100; ++trial) check_type(float()), check_type(int16_t());
}

TEST(Instructions, CountFormResetsTheMask) {
  run_on_core([](TestPipe& pipe) {
    const auto y = pipe.allocate_uninitialized(64);
    SetMaskCount();
    SetVectorMask<float, MaskMode::COUNTER>(3);
    Duplicate(y, 1.0f, 5);
    Duplicate<float, false>(y, 2.0f, MASK_PLACEHOLDER, 1, 1, 8);
    EXPECT_THAT(read_values(y, 64), Each(2));
  });
}

TEST(Instructions, AddAccumulatesThroughItsSecondSource) {
  run_on_core([](TestPipe& pipe) {
    const auto x = pipe.make_tensor(make_sequence(192)),
               sum = pipe.make_tensor(std::vector<float>(64));
    Add(sum, x, sum, 64, 3, {1, 1, 1, 0, 8, 0});
    EXPECT_THAT(read_values(sum, 2), ElementsAre(192, 195));
  });
}

TEST(Instructions, HalfAccumulatesIntoFloat) {
  run_on_core([](TestPipe& pipe) {
    const auto a = pipe.make_tensor(make_sequence<half>(128));
    const auto y = pipe.make_tensor(std::vector<float>(128, 0.5f));
    MulAddDst(y, a, a, 128);
    Axpy(y, a, half(2), 64, 2, {1, 1, 8, 4});
    EXPECT_EQ(y.GetValue(127), 127 * 127 + 254.5f);
  });
}

TEST(Instructions, CompareAndSelect) {
  const auto check_type = [](auto element) {
    using T = decltype(element);
    run_on_core([](TestPipe& pipe) {
      std::vector<T> a_values;
      for (int i = 0; i < 64; ++i) a_values.insert(a_values.end(), {T(-1), T(-0.0f), T(1), T(NAN)});
      const auto a = pipe.make_tensor(a_values), zeros = pipe.make_tensor(std::vector<T>(256, 0)),
                 y = pipe.allocate_uninitialized<T>(256);
      const auto bits = pipe.allocate_uninitialized<uint8_t>(32);
      constexpr int kExpectedBytes[] = {0x11, 0x44, 0x22, 0x33, 0x66, 0x55};
      for (int mode = 0; mode < 6; ++mode) {
        Compare(bits, a, zeros, static_cast<CMPMODE>(mode), 256);
        EXPECT_THAT(read_values(bits, 32), Each(kExpectedBytes[mode]));
        Duplicate(bits.ReinterpretCast<uint16_t>(), uint16_t{0}, 16);
        CompareScalar(bits, a, T(0), static_cast<CMPMODE>(mode), 1, sizeof(T),
                      {});  // Ignores the mask.
        EXPECT_THAT(read_values(bits, 32), Each(kExpectedBytes[mode]));
      }
      for (int i = 0; i < 32; ++i) bits.SetValue(i, i * 37);
      const auto ramp = pipe.make_tensor(make_sequence<T>(256, 1));
      const auto expect_results = [&](int period, int other, int first = 0) {
        for (int i = first; i < 253; ++i) {
          const int bit = i % period;
          ASSERT_EQ(y.GetValue(i), (bit / 8 * 37 >> bit % 8 & 1) != 0 ? i + 1 : other) << i;
        }
      };
      Select(y, bits, ramp, zeros, SELMODE::VSEL_TENSOR_TENSOR_MODE, 253);
      expect_results(256, 0);
      Select(y, bits, ramp, zeros, SELMODE::VSEL_CMPMASK_SPR, 253);
      expect_results(256 / sizeof(T), 0);
      uint64_t mask_without_first_three[] = {~7ULL, ~0ULL};
      Select(y, bits, ramp, T(-5), SELMODE::VSEL_TENSOR_SCALAR_MODE, mask_without_first_three,
             sizeof(T), {});
      expect_results(256, -5, 256 - 256 / sizeof(T) + 3);
    });
  };
  check_type(float());
  check_type(half());
}

TEST(Instructions, Reductions) {
  run_on_core([](TestPipe& pipe) {
    const auto x = pipe.make_tensor(make_sequence(200)),
               y = pipe.make_tensor(std::vector<float>(64, -1)),
               work = pipe.allocate_uninitialized(64);
    const auto indices = y.ReinterpretCast<uint32_t>();
    ReduceSum(y[3], x, work, 200);
    EXPECT_EQ(y.GetValue(3), 19900);
    ReduceSum(y, x, work, 2, 3, 8);
    EXPECT_EQ(y.GetValue(0), 1 + 129 + 257);
    BlockReduceSum(y, x, 2, 12, 1, 1, 8);
    EXPECT_THAT(read_values(y, 10), ElementsAre(28, 38, -1, 19900, -1, -1, -1, -1, 540, 294));
    PairReduceSum(y, x, 2, 64, 1, 1, 8);
    EXPECT_EQ(y.GetValue(63), 253);
    WholeReduceSum(y, x, 64, 2, 3, 1, 8);
    EXPECT_THAT(read_values(y, 4), ElementsAre(2016, 5, 9, 6112));

    x.SetValue(70, 500), x.SetValue(170, 500);
    ReduceMax(y, x, work, 200, true);
    EXPECT_EQ(y.GetValue(0), 500);
    EXPECT_EQ(indices.GetValue(1), 70);
    WholeReduceMax(y, x, 64, 2, 1, 1, 8, ReduceOrder::ORDER_INDEX_VALUE);
    EXPECT_EQ(indices.GetValue(2), 6);
    EXPECT_EQ(y.GetValue(3), 500);
    ReduceRepeat<ReduceType::MIN>(y, x, 64, 3, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
    EXPECT_THAT(read_values(y, 3), ElementsAre(0, 64, 128));
    x.SetValue(199, NAN);
    ReduceMin(y, x, x, 200);
    EXPECT_THAT(y.GetValue(0), IsNan());

    const auto halves = pipe.make_tensor<half>({40000, 40000, -40000, 1});
    ReduceSum(halves, halves, halves, 4);
    EXPECT_EQ(halves.GetValue(0), kInf);
  });
}

TEST(Instructions, BroadcastGatherAndCopy) {
  run_on_core([](TestPipe& pipe) {
    const auto x = pipe.make_tensor(make_sequence(128)), y = pipe.allocate_uninitialized(128);
    Brcb(y, x, 2, {1, 8});
    EXPECT_THAT(read_values(y[72], 8), Each(9));
    Gather(y, x, pipe.make_tensor<uint32_t>({8, 0, 400}), 4, 3);
    EXPECT_THAT(read_values(y, 3), ElementsAre(3, 1, 101));
    Copy(y, x, 16, 2, {1, 0, 2, 8});
    EXPECT_THAT(read_values(y[14], 4), ElementsAre(6, 7, 64, 65));
    uint64_t gathered_count = 0;
    GatherMask(y, x, 4, false, 0, {1, 2, 8, 0}, gathered_count);
    EXPECT_EQ(gathered_count, 32);
    EXPECT_EQ(y.GetValue(31), 125);
    GatherMask(y, x, pipe.make_tensor<uint32_t>({0b110100}), true, 5, {1, 2, 1, 0}, gathered_count);
    EXPECT_THAT(read_values(y, gathered_count), ElementsAre(2, 4, 10, 12));
  });
}
