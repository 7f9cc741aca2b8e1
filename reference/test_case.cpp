#include "reference/test_case.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "reference/definitions.h"

namespace tilewise::reference {
namespace {

template <class Op>
typename Op::Params make_params(const Hyperparameters& hyperparameters) {
  typename Op::Params params{};
  std::size_t matched_count = 0;
  if constexpr (requires { Op::parameters; }) {
    for (const auto& [name, value] : hyperparameters) {
      for (const auto& parameter : Op::parameters) {
        if (name != parameter.name) continue;
        params.*std::get<0>(parameter.member) = value;
        ++matched_count;
      }
    }
  }
  if (matched_count != hyperparameters.size())
    throw std::logic_error("hyperparameters contains a name that the operator does not declare");
  return params;
}

template <class F, class Op = typename F::Operator>
OperatorTestCase bind_hyperparameters(F function, const Hyperparameters& hyperparameters) {
  const auto params = make_params<Op>(hyperparameters);
  std::ostringstream label;
  label << function.name();
  if (!hyperparameters.empty()) label << ' ' << hyperparameters[0].second;
  return {function.name(),
          label.str(),
          Op::operands,
          Definition<Op>::input_ranges,
          [=](std::span<const TensorView> views) { call_with_views(function, params, views); },
          [=](const InputValues& values) { return Definition<Op>::evaluate(params, values); }};
}

/// One test case for each operator and each entry of list_hyperparameters(name, Definition).
template <class ListHyperparameters>
std::vector<OperatorTestCase> collect_test_cases(ListHyperparameters list_hyperparameters) {
  std::vector<OperatorTestCase> test_cases;
  const auto add = [&]<class F>(const F& function) {
    for (const Hyperparameters& hyperparameters :
         list_hyperparameters(function.name(), Definition<typename F::Operator>())) {
      test_cases.push_back(bind_hyperparameters(function, hyperparameters));
    }
  };
  std::apply([&](const auto&... function) { (add(function), ...); }, operators);
  return test_cases;
}

}  // namespace

std::string to_string(DTypes dtypes) {
  return to_string(dtypes.main) + (dtypes.state == dtypes.main ? "" : " with float32 state");
}

std::vector<DTypes> OperatorTestCase::list_dtype_combinations() const {
  const bool has_state = std::any_of(operands.begin(), operands.end(),
                                     [](Operand operand) { return operand.role == Role::state; });
  std::vector<DTypes> result;
  for (const DType dtype : kFloatDTypes) {
    result.push_back({dtype});
    if (has_state && dtype != DType::float32) result.push_back({dtype, DType::float32});
  }
  return result;
}

Arrays OperatorTestCase::make_typical_arrays(DTypes dtypes, std::int64_t size,
                                             std::mt19937& rng) const {
  // Longer arrays repeat, since sampling every value would take longer than the operator.
  constexpr std::int64_t kPeriod = (1 << 20) + 7;
  Arrays arrays;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const Array& array =
        arrays.emplace_back(operands[k].role == Role::state ? dtypes.state : dtypes.main, size);
    if (!is_read(operands[k].role)) continue;
    std::uniform_real_distribution<float> distribution(input_ranges[k].low, input_ranges[k].high);
    for (std::int64_t i = 0; i < std::min(size, kPeriod); ++i) array.set(i, distribution(rng));
    for (std::int64_t offset = kPeriod; offset < size; offset += kPeriod) {
      std::copy(array.address(), array.address(std::min(kPeriod, size - offset)),
                array.address(offset));
    }
  }
  return arrays;
}

ExpectedValues OperatorTestCase::compute_expected(const Arrays& before, std::int64_t i) const {
  InputValues values{};
  for (std::size_t k = 0; k < input_ranges.size(); ++k) values.at(k) = before[k][i];
  return evaluate(values);
}

std::vector<ErrorStatistics> OperatorTestCase::compare(const Arrays& before,
                                                       const Arrays& after) const {
  std::vector<ErrorStatistics> statistics(operands.size());
  for (std::int64_t i = 0; i < before[0].size(); ++i) {
    const ExpectedValues exact = compute_expected(before, i);
    const Expected* expected = exact.data();
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (!is_written(operands[k].role)) continue;
      const float actual = after[k][i];
      const double ulp = compute_ulp_error(actual, *expected, after[k].dtype());
      if (ulp > statistics[k].max_ulp) {
        statistics[k].max_ulp = ulp;
        statistics[k].max_index = i;
      }
      statistics[k].failure_count += is_within_bound(actual, *expected, after[k].dtype()) ? 0 : 1;
      statistics[k].specified_count += expected->is_specified ? 1 : 0;
      ++expected;
    }
  }
  return statistics;
}

std::vector<TensorView> OperatorTestCase::make_call_views(const Arrays& arrays) const {
  std::vector<TensorView> views = make_views(arrays);
  if (operands[0].role == Role::variable) views.back() = views.front();
  return views;
}

std::int64_t OperatorTestCase::count_bytes_per_element(DType dtype) const {
  std::int64_t access_count = 0;
  for (const Operand& operand : operands) access_count += operand.role == Role::state ? 2 : 1;
  return access_count * size_of(dtype);
}

OperatorTestCase make_test_case(const std::string& name, const Hyperparameters& hyperparameters) {
  return collect_test_cases([&](const char* operator_name, auto) {
           return std::vector(name == operator_name, hyperparameters);
         })
      .at(0);
}

std::vector<OperatorTestCase> list_benchmark_cases() {
  return collect_test_cases(
      [](const char*, auto definition) { return definition.list_benchmark_hyperparameters(); });
}

std::vector<OperatorTestCase> list_all_test_cases() {
  return collect_test_cases([](const char*, auto definition) {
    auto sets = definition.list_benchmark_hyperparameters();
    for (const Hyperparameters& hyperparameters : definition.list_test_hyperparameters())
      sets.push_back(hyperparameters);
    return sets;
  });
}

}  // namespace tilewise::reference
