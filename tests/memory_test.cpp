// Very large tensors, and the auxiliary memory of a call.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support.h"

namespace tilewise::testing {
namespace {

constexpr std::int64_t kChunkSize = std::int64_t{8} << 20;
constexpr std::int64_t kLargeSize = (std::int64_t{1} << 31) + kChunkSize;

/// kLargeSize elements in little physical memory: all chunks but the last map the same pages.
class AliasedBuffer {
 public:
  AliasedBuffer()
      : data_(static_cast<bfloat16*>(
            mmap(nullptr, 2 * kLargeSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    const int file = memfd_create("chunks", 0);
    EXPECT_EQ(ftruncate(file, 4 * kChunkSize), 0);
    for (std::int64_t offset = 0; offset < kLargeSize; offset += kChunkSize) {
      EXPECT_EQ(mmap(data_ + offset, 2 * kChunkSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                     file, offset + kChunkSize == kLargeSize ? 2 * kChunkSize : 0),
                data_ + offset);
    }
    close(file);
  }
  ~AliasedBuffer() { munmap(data_, 2 * kLargeSize); }
  AliasedBuffer(const AliasedBuffer&) = delete;
  AliasedBuffer& operator=(const AliasedBuffer&) = delete;

  std::span<bfloat16> values() const { return {data_, kLargeSize}; }

 private:
  bfloat16* data_;
};

std::int64_t count_page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

}  // namespace

TEST(Memory, ElementCountExceeds31Bits) {
  const AliasedBuffer memory;
  const std::span<bfloat16> x = memory.values();
  x.back() = bfloat16(3);
  const int threads = num_threads();
  set_num_threads(1);  // So that one kernel call covers every element.
  softshrink(x, {.lambd = 1}, x);
  set_num_threads(threads);
  EXPECT_EQ(x.back(), 2);

  const TensorView ends(x.data(), {2}, {kLargeSize - 1});
  pows(ends, {.exponent = 3}, ends);
  EXPECT_EQ(x.back(), 8);

  const AliasedBuffer accum;
  const AliasedBuffer linear;
  sparse_apply_ftrl(x, accum.values(), linear.values(), std::array{bfloat16(2)},
                    Shape{kLargeSize - 1}, {.lr = 1});
  EXPECT_EQ(accum.values().back(), 4);
  EXPECT_EQ(x.back(), 7);
}

TEST(Memory, RowCountExceeds32Bits) {
  constexpr std::int64_t kTwoPow32 = std::int64_t{1} << 32;
  constexpr std::int64_t kRows = kTwoPow32 + 100;
  constexpr std::size_t kBytes = 3 * kRows * sizeof(bfloat16);
  void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const auto get_table = [&](int k) {
    return std::span(static_cast<bfloat16*>(memory) + k * kRows, kRows);
  };
  Shape rows;  // Pairs that differ only above bit 31. The higher row of each occurs twice.
  for (std::int64_t row = 0; row < 100; ++row)
    rows.insert(rows.end(), {kTwoPow32 + row, row, kTwoPow32 + row});
  sparse_apply_ftrl(get_table(0), get_table(1), get_table(2), std::vector(rows.size(), bfloat16(1)),
                    rows, {.lr = 1});
  for (std::int64_t row = 0; row < 100; ++row) {
    EXPECT_EQ(get_table(1)[row], 1);
    EXPECT_EQ(get_table(1)[kTwoPow32 + row], 4);
  }
  munmap(memory, kBytes);
}

TEST(Memory, AuxiliaryMemoryIsIndependentOfTensorSize) {
  constexpr std::int64_t kSide = 4096;
  std::mt19937 rng(1);
  const Arrays arrays =
      make_test_case("apply_ftrl", {}).make_typical_arrays({DType::float32}, kSide * kSide, rng);
  const auto make_matrix = [&](int k) { return arrays[k].view({kSide, kSide}); };
  const std::int64_t before = count_page_faults();
  softshrink(make_matrix(0), {}, make_matrix(4));
  apply_ftrl(arrays[0].view({kSide, kSide}, {1, kSide}), make_matrix(1), make_matrix(2),
             make_matrix(3), {.lr = 1});
  sparse_apply_ftrl(arrays[0].view(), arrays[1].view(), arrays[2].view(), arrays[3].view({3}),
                    std::array{5, 9999999, 5}, {.lr = 1});
  // A tensor has 16384 pages. Code and the threads' stacks take a few.
  EXPECT_LT(count_page_faults() - before, 200 + 32 * num_threads());
}

}  // namespace tilewise::testing
