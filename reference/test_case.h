// A type-erased operator with bound hyperparameters, so that one loop covers every operator.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <utility>

#include "reference/accuracy.h"
#include "reference/array.h"
#include "tilewise/function.h"

namespace tilewise::reference {

/// Parameters by name. The first one's value appears in the test case's label.
using Hyperparameters = std::vector<std::pair<std::string, float>>;

using InputValues = std::array<double, 4>;
using ExpectedValues = std::array<Expected, 3>;

struct Range {
  float low;
  float high;
};

struct DTypes {
  DType main;
  DType state = main;
};

std::string to_string(DTypes dtypes);

/// Replaces the default dispatch of a call on host tensors, for example to run it on GPU copies.
/// `indices` is null for a dense call.
using Runner = void (*)(const detail::Operator& op, std::span<const TensorView> tensors,
                        const TensorView* indices, const void* params);
inline Runner runner = nullptr;

/// Calls the function on a view for each operand, with the runner or engine under test.
template <class Op, std::size_t... In, std::size_t... Out>
void call_with_views(
    const Function<Op, std::index_sequence<In...>, std::index_sequence<Out...>>& function,
    const typename Op::Params& params, std::span<const TensorView> views) {
  if (runner != nullptr) return runner(function.get_operator(), views, nullptr, &params);
  function(views[In]..., params, views[sizeof...(In) + Out]..., engine);
}

/// The errors in one operand.
struct ErrorStatistics {
  double max_ulp = 0;
  std::int64_t max_index = 0;
  std::int64_t failure_count = 0;
  std::int64_t specified_count = 0;  // Elements that the contract covers.
};

struct OperatorTestCase {
  std::string name;
  std::string label;
  std::span<const Operand> operands;
  std::span<const Range> input_ranges;  // For each operand that is read.
  std::function<void(std::span<const TensorView>)> run;
  std::function<ExpectedValues(const InputValues&)> evaluate;

  /// Each float dtype and, if the operator has state, each 16-bit dtype with float32 state.
  std::vector<DTypes> list_dtype_combinations() const;

  Arrays make_typical_arrays(DTypes dtypes, std::int64_t size, std::mt19937& rng) const;

  /// The exact results for element i.
  ExpectedValues compute_expected(const Arrays& before, std::int64_t i) const;

  /// One entry for each operand.
  std::vector<ErrorStatistics> compare(const Arrays& before, const Arrays& after) const;

  /// Views for a typical call, in which a variable is updated in place.
  std::vector<TensorView> make_call_views(const Arrays& arrays) const;

  /// Counts both loads and stores.
  std::int64_t count_bytes_per_element(DType dtype) const;
};

/// Returns the arrays after one contiguous call.
inline Arrays run_contiguous(const OperatorTestCase& test_case, Arrays arrays) {
  test_case.run(make_views(arrays));
  return arrays;
}

OperatorTestCase make_test_case(const std::string& name, const Hyperparameters& hyperparameters);

/// Every operator with typical hyperparameters.
std::vector<OperatorTestCase> list_benchmark_cases();

/// The benchmark cases, plus hyperparameters for every other code path and edge case.
std::vector<OperatorTestCase> list_all_test_cases();

}  // namespace tilewise::reference
