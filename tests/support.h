#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>

#include "call/call.h"
#include "reference/sweep.h"
#include "tests/cuda/runners.h"
#include "tilewise/tilewise.h"

namespace tilewise::testing {

using namespace reference;
using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;
using ::testing::ElementsAre;

struct Target {
  const char* name;
  Isa isa = Isa::avx512;
  Engine engine = Engine::cpu;
  Runner runner = nullptr;
};

inline std::ostream& operator<<(std::ostream& stream, const Target& target) {
  return stream << target.name;
}

// Each list of targets extends the one before.
inline constexpr Target kTargets[] = {{"baseline", Isa::baseline},
                                      {"avx2", Isa::avx2},
                                      {"avx512"},
                                      {"cuda_host", Isa::avx512, Engine::cuda, run_on_fake_driver},
                                      {"cuda_gpu", Isa::avx512, Engine::cuda, run_on_gpu},
                                      {"ascend_sim", Isa::avx512, Engine::ascend_sim}};
inline constexpr auto kEachIsa = std::span(kTargets).first<3>();
inline constexpr auto kCudaTargets = std::span(kTargets).subspan<3, 2>();
inline constexpr auto kEachSparseEngine = std::span(kTargets).first<5>();
inline constexpr auto kEachEngine = std::span(kTargets);

/// Repeats a suite on every target that the machine supports.
class OnEachTarget : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    const Target& target = GetParam();
    engine = target.engine;
    runner = target.runner;
    if (cap_instruction_set(target.isa) != target.isa && engine == Engine::cpu)
      GTEST_SKIP() << "the processor does not support this instruction set";
    if (const char* reason = find_skip_reason(runner)) GTEST_SKIP() << reason;
  }
  void TearDown() override {
    engine = Engine::cpu;
    runner = nullptr;
    cap_instruction_set(isa_);
    set_num_threads(thread_count_);
  }

  std::int64_t sample_integer(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(rng);
  }

  std::mt19937 rng{20270102};

 private:
  Isa isa_ = instruction_set();
  int thread_count_ = num_threads();
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define TILEWISE_SUITE(Name, targets)                                                         \
  class Name : public OnEachTarget {};                                                        \
  INSTANTIATE_TEST_SUITE_P(On, Name, ::testing::ValuesIn((targets).begin(), (targets).end()), \
                           ::testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)

/// Calls `function` with a view for each operand, on the target under test.
template <class F>
void call_operator(const F& function, const typename F::Params& params,
                   const std::vector<TensorView>& views) {
  call_with_views(function, params, views);
}

inline void call_sparse_ftrl(const TensorView& var, const TensorView& accum,
                             const TensorView& linear, const TensorView& grad,
                             const TensorView& indices, const FtrlParams& params) {
  if (runner == nullptr) return void(sparse_apply_ftrl(var, accum, linear, grad, indices, params));
  runner(detail::get_sparse_ftrl_operator(), std::array{var, accum, linear, grad, var}, &indices,
         &params);
}

/// Bitwise equality, except that all NaNs compare equal.
inline bool are_identical(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

inline AssertionResult are_identical(const Arrays& actual, const Arrays& expected) {
  for (std::size_t k = 0; k < actual.size(); ++k) {
    for (std::int64_t i = 0; i < actual[k].size(); ++i) {
      if (are_identical(actual[k][i], expected[k][i])) continue;
      return AssertionFailure() << "operand " << k << " has " << actual[k][i] << " at index " << i
                                << "; expected " << expected[k][i];
    }
  }
  return AssertionSuccess();
}

/// Calls test(test_case, dtypes) for each dtype combination of each case, until a fatal failure.
template <class Test>
void for_each_dtype(const std::vector<OperatorTestCase>& test_cases, Test test) {
  for (const OperatorTestCase& test_case : test_cases) {
    for (const DTypes dtypes : test_case.list_dtype_combinations()) {
      SCOPED_TRACE(test_case.label + " in " + to_string(dtypes));
      test(test_case, dtypes);
      if (::testing::Test::HasFatalFailure()) return;
    }
  }
}

/// Every value of a 16-bit type.
inline Array make_all_values(DType dtype) {
  Array array(dtype, 1 << 16);
  for (int i = 0; i < array.size(); ++i) {
    *reinterpret_cast<std::uint16_t*>(array.address(i)) = static_cast<std::uint16_t>(i);
  }
  return array;
}

using Shape = std::vector<std::int64_t>;

/// The address of each element of a view, in row-major order of its indices.
inline std::vector<std::byte*> list_addresses(const TensorView& view) {
  std::vector<std::byte*> result{view.data()};
  for (int dim = 0; dim < view.rank(); ++dim) {
    std::vector<std::byte*> expanded;
    for (std::byte* const start : result) {
      for (std::int64_t i = 0; i < view.shape()[dim]; ++i) {
        expanded.push_back(start + i * view.strides()[dim] * size_of(view.dtype()));
      }
    }
    result = expanded;
  }
  return result;
}

/// The elements of a view, in row-major order of its indices.
inline Array gather_elements(const TensorView& view) {
  Array array(view.dtype(), view.size());
  std::int64_t i = 0;
  for (const std::byte* address : list_addresses(view)) array.set(i++, load(view.dtype(), address));
  return array;
}

/// Strides made by permuting, padding, stepping, reversing and optionally broadcasting.
struct RandomLayout {
  RandomLayout(const Shape& extents, bool may_broadcast, std::mt19937& rng)
      : shape(extents), strides(extents.size()) {
    std::vector<int> order;
    for (int dim = static_cast<int>(shape.size()); dim-- > 0;) order.push_back(dim);
    if (rng() % 2 == 0) std::shuffle(order.begin(), order.end(), rng);
    const std::size_t gap_period = 2 * std::max<std::size_t>(shape.size(), 2);
    for (const int dim : order) {
      if (may_broadcast && rng() % 8 == 0) continue;
      if (rng() % gap_period == 0) storage_size *= 2;
      strides[dim] = rng() % 6 == 0 ? -storage_size : storage_size;
      if (strides[dim] < 0) offset += storage_size * (shape[dim] - 1);
      storage_size = storage_size * shape[dim] + (rng() % gap_period == 0 ? 3 : 0);
    }
  }

  TensorView view(const Array& array) const { return array.view(shape, strides, offset); }

  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  std::int64_t storage_size = 1;  // Elements that the array needs.
};

}  // namespace tilewise::testing
