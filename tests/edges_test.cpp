// Heads and tails: a result depends on neither position nor alignment, and accesses stay in bounds.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <numeric>

#include "engines/cpu/job.h"
#include "tests/sampling.h"
#include "tests/support.h"

namespace tilewise::testing {
namespace {

constexpr std::int64_t kMaxLength = 1100;
constexpr std::int64_t kVectorBytes = 64;

/// Memory between two guard pages.
class GuardedBuffer {
 public:
  GuardedBuffer()
      : mapping_(static_cast<std::byte*>(
            mmap(nullptr, 4 * page_size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(begin(), end() - begin(), PROT_READ | PROT_WRITE);
  }
  ~GuardedBuffer() { munmap(mapping_, 4 * page_size_); }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  std::byte* begin() const { return mapping_ + page_size_; }
  std::byte* end() const { return mapping_ + 3 * page_size_; }

 private:
  std::int64_t page_size_ = sysconf(_SC_PAGESIZE);
  std::byte* mapping_;
};

enum class Side { start, end };

class AlignmentChecker {
 public:
  AlignmentChecker(const OperatorTestCase& test_case, Arrays before)
      : test_case_(test_case),
        before_(std::move(before)),
        after_(run_contiguous(test_case, before_)),
        memory_(before_.size()) {}

  /// Runs elements [first, first + length), about `gap` elements from a guard page.
  AssertionResult run(std::int64_t first, std::int64_t length, std::int64_t gap, Side side) const {
    constexpr std::byte kCanary{0x5a};
    std::vector<TensorView> views;
    std::vector<std::span<std::byte>> red_zones;
    for (std::size_t k = 0; k < before_.size(); ++k) {
      const std::int64_t size = size_of(before_[k].dtype());
      // An odd multiple, so that each operand has a different alignment yet covers every one.
      const std::int64_t padding = gap * static_cast<std::int64_t>(2 * k + 1) * size % kVectorBytes;
      const GuardedBuffer& memory = memory_[k];
      std::byte* const data =
          side == Side::end ? memory.end() - padding - length * size : memory.begin() + padding;
      std::memcpy(data, before_[k].address(first), length * size);
      views.push_back({data, before_[k].dtype(), {length}});
      red_zones.emplace_back(data - std::min(kVectorBytes, data - memory.begin()), data);
      red_zones.emplace_back(data + length * size,
                             std::min(kVectorBytes, memory.end() - data - length * size));
    }
    for (const auto red_zone : red_zones) std::fill(red_zone.begin(), red_zone.end(), kCanary);
    test_case_.run(views);

    for (const auto red_zone : red_zones) {
      if (std::count(red_zone.begin(), red_zone.end(), kCanary) != std::ssize(red_zone)) {
        return AssertionFailure() << "wrote outside a tensor";
      }
    }
    for (std::size_t k = 0; k < views.size(); ++k) {
      const std::int64_t size = size_of(views[k].dtype());
      if (std::memcmp(views[k].data(), after_[k].address(first), length * size) == 0) continue;
      for (std::int64_t i = 0; i < length; ++i) {
        if (!are_identical(load(views[k].dtype(), views[k].data() + i * size),
                           after_[k][first + i])) {
          return AssertionFailure() << describe_inputs(test_case_, before_, first + i);
        }
      }
    }
    return AssertionSuccess();
  }

 private:
  const OperatorTestCase& test_case_;
  Arrays before_;
  Arrays after_;
  std::deque<GuardedBuffer> memory_;
};

}  // namespace

TILEWISE_SUITE(Edges, kEachEngine);

TEST_P(Edges, EveryLengthAtEveryAlignment) {
  const int period = get_sampling_period();
  for_each_dtype(list_benchmark_cases(), [&](const OperatorTestCase& test_case, DTypes dtypes) {
    const AlignmentChecker checker(test_case,
                                   test_case.make_typical_arrays(dtypes, 2 * kMaxLength, rng));
    for (std::int64_t length = 0; length <= 200; ++length) {
      for (std::int64_t gap = 0; gap < kVectorBytes / size_of(dtypes.main); ++gap) {
        // Gap 0 always runs, since only the guard page detects a read past the end.
        if (gap > 0 && (gap + length / 2) % period != 0) continue;
        ASSERT_TRUE(checker.run(sample_integer(0, kMaxLength), length, gap, Side::end))
            << "length " << length << ", gap " << gap;
      }
      ASSERT_TRUE(checker.run(0, length, 0, Side::start)) << "length " << length;
    }
  });
}

TEST_P(Edges, LongRunsWithSpecialValuesAndAlignedBody) {
  for_each_dtype(list_all_test_cases(), [&](const OperatorTestCase& test_case, DTypes dtypes) {
    const AlignmentChecker checker(test_case,
                                   make_sweep_arrays(test_case, dtypes, 2 * kMaxLength, rng));
    for (std::int64_t gap = 0; gap < 8; ++gap) {
      const std::int64_t length = sample_integer(1024, kMaxLength);
      ASSERT_TRUE(checker.run(sample_integer(0, kMaxLength), length, gap,
                              gap % 2 == 0 ? Side::end : Side::start))
          << "length " << length << ", gap " << gap;
    }
  });
}

TEST_P(Edges, MisalignedElements) {
  if (engine == Engine::cuda) GTEST_SKIP() << "CUDA requires aligned elements";
  constexpr std::int64_t kRows = 300, kColumns = 3, kCount = kRows * kColumns;
  const auto copy_to_odd_address = [](const void* data, std::size_t size) {
    std::vector<std::byte> buffer(1 + size);
    std::memcpy(&buffer[1], data, size);
    return buffer;
  };
  std::vector<std::int64_t> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  const auto indices = copy_to_odd_address(rows.data(), kRows * sizeof rows[0]);
  for_each_dtype({make_test_case("apply_ftrl", {{"lr", 0.5f}})}, [&](const OperatorTestCase& ftrl,
                                                                     DTypes dtypes) {
    const Arrays before = ftrl.make_typical_arrays(dtypes, kCount, rng);
    const Arrays expected = run_contiguous(ftrl, before);
    for (const bool is_sparse : {false, engine == Engine::cpu}) {
      std::deque<std::vector<std::byte>> buffers;
      std::vector<TensorView> views;
      for (const Array& array : before) {
        buffers.push_back(copy_to_odd_address(array.address(), kCount * size_of(array.dtype())));
        views.push_back({&buffers.back()[1], array.dtype(), {kRows, kColumns}});
      }
      if (is_sparse) {
        sparse_apply_ftrl(views[0], views[1], views[2], views[3],
                          {&indices[1], DType::int64, {kRows}}, {.lr = 0.5f});
      } else {
        ftrl.run(views);
      }
      const TensorView& weights = views[is_sparse ? 0 : 4];
      EXPECT_EQ(std::memcmp(weights.data(), expected[4].address(), kCount * size_of(dtypes.main)),
                0);
    }
  });
}

TEST_P(Edges, ResultIsIndependentOfOtherLanes) {
  const int stride = 7 * get_sampling_period();
  for_each_dtype(list_all_test_cases(), [&](const OperatorTestCase& test_case, DTypes dtypes) {
    const AlignmentChecker checker(test_case,
                                   make_sweep_arrays(test_case, dtypes, kMaxLength, rng));
    for (std::int64_t i = 0; i < kMaxLength; i += stride) {
      ASSERT_TRUE(checker.run(i, 1, 0, Side::end));
    }
  });
}

TEST_P(Edges, StreamingStoresMatchCachedStores) {
  if (engine != Engine::cpu) GTEST_SKIP() << "only the CPU engine has streaming stores";
  const auto check = [&]<class F>(const F& function, const typename F::Params& params,
                                  DType dtype) {
    const OperatorTestCase test_case = make_test_case(function.name(), {});
    const Arrays before = test_case.make_typical_arrays({dtype}, 9000, rng);
    detail::PerOperand<DType> dtypes{};
    dtypes.fill(dtype);
    const cpu::Job job = cpu::make_job(function.get_operator(), &params, dtypes);
    for (const std::int64_t count : {0, 50, 8900}) {
      const std::int64_t first = sample_integer(0, 63);
      const auto run = [&](cpu::CachePolicy policy) {
        Arrays arrays = before;
        std::vector<std::byte*> data;
        for (const Array& array : arrays) data.push_back(array.address(first));
        cpu::run_consecutive(job, data.data(), count, policy);
        return arrays;
      };
      EXPECT_TRUE(are_identical(run(cpu::CachePolicy::streamed), run(cpu::CachePolicy::cached)));
      EXPECT_TRUE(are_identical(run(cpu::CachePolicy::prefetched), run(cpu::CachePolicy::cached)));
    }
  };
  for (const DType dtype : kFloatDTypes) {
    check(softshrink, {}, dtype);
    check(apply_ftrl, {.lr = 1}, dtype);
  }
}

}  // namespace tilewise::testing
