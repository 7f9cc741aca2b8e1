// Results are independent of the thread count, the floating-point mode and forking.
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <thread>

#include "call/batch.h"
#include "tests/support.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tilewise::testing {
namespace {

constexpr std::int64_t kParallelSize = 100003;

#ifdef __x86_64__
constexpr std::uint64_t kFlushSubnormals = 0x8040;
std::uint64_t get_float_mode() { return _mm_getcsr() & ~0x3fU; }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
constexpr std::uint64_t kFlushSubnormals = 1 << 24;
std::uint64_t get_float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

}  // namespace

TILEWISE_SUITE(Environment, kEachIsa);

TEST_P(Environment, ResultsAreIndependentOfThreadCount) {
  for (const OperatorTestCase& test_case : list_benchmark_cases()) {
    const Arrays before = make_sweep_arrays(test_case, {DType::float32}, kParallelSize, rng);
    set_num_threads(1);
    const Arrays single_threaded = run_contiguous(test_case, before);
    const int count = static_cast<int>(sample_integer(2, 7));
    set_num_threads(count);
    EXPECT_EQ(num_threads(), count);
    EXPECT_TRUE(are_identical(run_contiguous(test_case, before), single_threaded))
        << test_case.label;
  }
}

TEST_P(Environment, ConcurrentCalls) {
  set_num_threads(2);
  std::vector<std::jthread> callers;
  for (const float power : {-0.5f, -0.3f, 0.0f, -1.0f}) {
    const OperatorTestCase ftrl = make_test_case("apply_ftrl", {{"lr", 0.1f}, {"lr_power", power}});
    const Arrays before = ftrl.make_typical_arrays({DType::bfloat16}, 30000, rng);
    callers.emplace_back([=, expected = run_contiguous(ftrl, before)] {
      for (int round = 0; round < 10; ++round)
        EXPECT_TRUE(are_identical(run_contiguous(ftrl, before), expected));
    });
  }
}

TEST_P(Environment, FloatModeIsIgnoredAndRestored) {
  set_num_threads(2);
  for (const OperatorTestCase& test_case : {make_test_case("softshrink", {{"lambd", 1e-40f}}),
                                            make_test_case("pows", {{"exponent", 1.01f}})}) {
    const Arrays arrays = make_sweep_arrays(test_case, {DType::float32}, kParallelSize, rng);
    const Arrays expected = run_contiguous(test_case, arrays);
    // A new thread gets new workers, which inherit its mode.
    std::jthread([&] {
      std::fesetround(FE_UPWARD);
      set_float_mode(get_float_mode() | kFlushSubnormals);
      const std::uint64_t mode = get_float_mode();
      test_case.run(make_views(arrays));
      EXPECT_THROW((void)softshrink(arrays[0].view(), {.lambd = -1e-40f}), ValueError);
      EXPECT_EQ(get_float_mode(), mode);
    }).join();
    EXPECT_TRUE(are_identical(arrays, expected)) << test_case.label;
  }
}

TEST_P(Environment, ForkedChildRunsOnOneThread) {
  set_num_threads(2);
  const OperatorTestCase shrink = make_test_case("softshrink", {});
  const Arrays before = shrink.make_typical_arrays({DType::float32}, kParallelSize, rng);
  const Arrays expected = run_contiguous(shrink, before);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(num_threads() == 1 && are_identical(run_contiguous(shrink, before), expected) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_P(Environment, BatchedCallsMatchSequentialCalls) {
  const detail::Operator& op = pows.get_operator();
  const OperatorTestCase cube = make_test_case("pows", {{"exponent", 3}});
  const PowsParams params{3};
  std::vector<Arrays> arrays;
  std::vector<Arrays> expected;
  for (const std::int64_t size : {300, 0, 1, 70001, 256, 5, 40000}) {
    arrays.push_back(cube.make_typical_arrays({kFloatDTypes[size % 3]}, size, rng));
    expected.push_back(run_contiguous(cube, arrays.back()));
  }
  std::vector<std::array<const TensorView*, 2>> tensors;
  std::vector<detail::OperatorCall> calls;
  tensors.reserve(arrays.size());
  for (const Arrays& pair : arrays) {
    tensors.push_back({&pair[0].view(), &pair[1].view()});
    calls.push_back({{tensors.back(), &params}, &op});
  }
  set_num_threads(3);
  detail::Batch(calls).run();
  for (std::size_t k = 0; k < arrays.size(); ++k)
    EXPECT_TRUE(are_identical(arrays[k], expected[k]));
}

}  // namespace tilewise::testing
