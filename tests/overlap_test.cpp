// The overlap rules, against a comparison of every address.
#include <set>

#include "tests/support.h"

namespace tilewise::testing {
namespace {

std::multiset<std::byte*> list_byte_addresses(const TensorView& view) {
  std::multiset<std::byte*> bytes;
  for (std::byte* address : list_addresses(view)) {
    for (std::int64_t i = 0; i < size_of(view.dtype()); ++i) bytes.insert(address + i);
  }
  return bytes;
}

bool have_common_byte(const TensorView& a, const TensorView& b) {
  const auto in_a = list_byte_addresses(a);
  const auto in_b = list_byte_addresses(b);
  return std::any_of(in_a.begin(), in_a.end(),
                     [&](std::byte* byte) { return in_b.contains(byte); });
}

bool overlaps_itself(const TensorView& view) {
  const auto bytes = list_byte_addresses(view);
  return std::adjacent_find(bytes.begin(), bytes.end()) != bytes.end();
}

template <class Call>
bool is_rejected(Call call) {
  try {
    call();
    return false;
  } catch (const ValueError&) {
    return true;
  }
}

}  // namespace

TEST(Overlap, IsExactOnRandomViewsOfOneBuffer) {
  std::mt19937 rng(7);
  const auto sample_integer = [&](std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(rng);
  };
  const Array buffer(DType::float32, 1000);
  const Array disjoint_buffer(DType::float32, 1000);
  int rejection_count = 0;
  constexpr int kRoundCount = 6000;
  for (int round = 0; round < kRoundCount; ++round) {
    Shape shape(sample_integer(1, 3));
    for (std::int64_t& extent : shape) extent = sample_integer(1, 4);
    const auto sample_view = [&](DType dtype) {
      Shape strides(shape.size());
      for (std::int64_t& stride : strides) stride = sample_integer(-16, 16);
      return TensorView(buffer.address(500) + sample_integer(-12, 12) * size_of(dtype), dtype,
                        shape, strides);
    };
    // A 16-bit gradient with float32 state covers mixed element sizes.
    const DType dtype = round % 2 == 0 ? DType::float32 : DType::bfloat16;
    const TensorView accum = sample_view(DType::float32);
    const TensorView grad = sample_view(dtype);
    const bool is_same_view =
        dtype == DType::float32 && list_addresses(accum) == list_addresses(grad);
    const bool is_invalid =
        overlaps_itself(accum) || (have_common_byte(accum, grad) && !is_same_view);
    rejection_count += is_invalid ? 1 : 0;
    ASSERT_EQ(is_rejected([&] {
                apply_ftrl({disjoint_buffer.address(), dtype, shape}, accum,
                           disjoint_buffer.view(shape, {}, 500), grad, {.lr = 1});
              }),
              is_invalid)
        << "round " << round;
  }
  EXPECT_GT(rejection_count, kRoundCount / 4);
  EXPECT_LT(rejection_count, kRoundCount * 3 / 4);
}

TEST(Overlap, ResolvesLargeInterleavedViewsWithoutSearch) {
  constexpr std::int64_t kRows = 300000;  // Exceeds the search's step limit.
  const Array table(DType::bfloat16, kRows * 12);
  const auto is_layout_rejected = [&](std::int64_t step, std::int64_t offset) {
    return is_rejected([&] {
      softshrink(table.view({kRows, 2}, {8, 1}), {}, table.view({kRows, 2}, {step, 1}, offset));
    });
  };
  for (const std::int64_t step : {4, 8, 12}) {
    EXPECT_FALSE(is_layout_rejected(step, 2));
    EXPECT_TRUE(is_layout_rejected(step, 1));
  }
}

}  // namespace tilewise::testing
