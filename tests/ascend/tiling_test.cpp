// Host tiling: every element once, within the buffer.
#include <deque>

// It defines TILEWISE_FORMULA, so it precedes the operators.
#include "tilewise/ascend/pipeline.h"

#include "tests/ascend/support.h"
#include "tests/support.h"
#include "tilewise/ascend/tiling.h"

namespace tilewise::testing {

using ascend::Format;

TEST(Tiling, CoversEachElementOnceAndFits) {
  std::mt19937_64 random(11);
  const auto check = [&]<class F>(const F&) {
    using Op = typename F::Operator;
    const sim::Chip& chip = sim::kChips[random() % std::size(sim::kChips)];
    const auto count = static_cast<std::int64_t>(random() >> (23 + random() % 41));
    ascend::Formats<Op> formats;
    for (Format& format : formats) format = static_cast<Format>(random() % 3);
    const ascend::BufferRequirements needs = ascend::needs_of<Op>(formats);
    const ascend::Plan plan = ascend::tile<Op>(count, formats, {}, chip).plan;
    SCOPED_TRACE(std::to_string(count) + " on the " + chip.name);

    EXPECT_THAT(plan.cores, ::testing::AllOf(::testing::Ge(1), ::testing::Le(chip.cores)));
    EXPECT_GE(plan.cores * plan.elements_per_core, count);
    EXPECT_LT((plan.cores - 1) * plan.elements_per_core, std::max<std::int64_t>(count, 1));
    EXPECT_TRUE(count >= 2048 || plan.cores == 1);
    EXPECT_EQ(plan.elements_per_core % 64, 0);
    EXPECT_EQ(plan.elements_per_tile % 64, 0);
    EXPECT_THAT(plan.elements_per_tile / 64,
                ::testing::AllOf(::testing::Ge(1), ::testing::Le(255)));
    EXPECT_EQ(plan.buffer_count, plan.elements_per_tile < plan.elements_per_core ? 2 : 1);
    EXPECT_LE(needs.get_total_bytes(plan),
              needs.mask_tiles > 0 ? chip.scratch_start : chip.reported_bytes);
  };
  for (int trial = 0; trial < 500; ++trial)
    std::apply([&](const auto&... f) { (check(f), ...); }, operators);
}

TEST(Tiling, KernelsMoveEachByteOnceWithinThePlan) {
  using Op = ops::ApplyFtrl;
  std::mt19937 random(12);
  for (int trial = 0; trial < 60; ++trial) {
    sim::Options options;
    options.chip = sim::kChips[random() % std::size(sim::kChips)];
    options.chip.cores = 1 + static_cast<int>(random() % 64);
    const std::int64_t count = random() >> (14 + random() % 16);
    const DType dtype = kFloatDTypes[random() % 3];
    ascend::Formats<Op> formats;
    formats.fill(to_format(dtype));
    // Tiled without the parameters that it then runs with.
    auto tiling = ascend::tile<Op>(count, formats, {}, options.chip);
    tiling.params = {.lr = 1, .lr_power = std::array{0.0f, -0.5f, -0.3f, 0.3f}[trial % 4]};

    const Arrays arrays(5, Array(dtype, count));
    std::deque<sim::Borrowed> memory;
    std::uint8_t* tensors[5];
    for (int k = 0; k < 5; ++k) {
      memory.emplace_back(arrays[k].address(), arrays[k].bytes());
      tensors[k] = reinterpret_cast<std::uint8_t*>(arrays[k].address());
    }
    for (std::int64_t i = 0; i < count; ++i) arrays[3].set(i, 1);
    const sim::Cost cost =
        sim::launch(options, tiling.plan.cores, [&] { ascend::run(tensors, tiling); });
    EXPECT_EQ(cost.bytes_in, 4 * arrays[0].bytes());
    EXPECT_EQ(cost.bytes_out, 3 * arrays[0].bytes());
    EXPECT_LE(cost.peak_buffer_bytes, ascend::needs_of<Op>(formats).get_total_bytes(tiling.plan));
    for (std::int64_t i = 0; i < count; ++i) ASSERT_EQ(arrays[1][i], 1) << i << " of " << count;
  }
}

TEST(Tiling, BuffersComeFromTheVariantThatNeedsMost) {
  const auto scratch = [](float exponent) {
    return ascend::needs_of<ops::Pows>({Format::float32, Format::float32}, {exponent})
        .scratch_tiles;
  };
  EXPECT_GT(scratch(2), 0);
  EXPECT_EQ(scratch(2), scratch(-7));
  EXPECT_EQ(ascend::needs_of<ops::Softshrink>({Format::float32, Format::float32}).scratch_tiles, 1);
}

TEST(Tiling, RejectsWhatCannotBeTiled) {
  EXPECT_THROW(ascend::tile<ops::Softshrink>(-1, {}), std::invalid_argument);
  EXPECT_THROW(ascend::tile<ops::Softshrink>(100, {}, {}, {"toy", 512, 512, 512, 1}),
               std::invalid_argument);
}

}  // namespace tilewise::testing
