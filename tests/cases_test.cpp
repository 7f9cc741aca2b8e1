// data/cases.jsonl: inputs with their expected results or expected errors.
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support.h"

namespace tilewise::testing {
namespace {

using nlohmann::json;

float parse_number(const json& value) {
  return value.is_string() ? std::stof(value.get<std::string>()) : value.get<float>();
}

std::vector<float> flatten_values(const json& nested) {
  if (!nested.is_array()) return {parse_number(nested)};
  std::vector<float> values;
  for (const json& part : nested) {
    for (const float value : flatten_values(part)) values.push_back(value);
  }
  return values;
}

Shape infer_shape(const json& nested) {
  if (!nested.is_array()) return {};
  Shape shape = nested.empty() ? Shape() : infer_shape(nested[0]);
  shape.insert(shape.begin(), static_cast<std::int64_t>(nested.size()));
  return shape;
}

class JsonCase {
 public:
  explicit JsonCase(const json& data) : data_(data), is_sparse_(data["op"] == "sparse_apply_ftrl") {
    Hyperparameters hyperparameters;
    for (const auto& item : data["params"].items()) {
      hyperparameters.emplace_back(item.key(), parse_number(item.value()));
    }
    test_case_ =
        make_test_case(is_sparse_ ? "apply_ftrl" : data["op"].get<std::string>(), hyperparameters);
    for (const DType dtype : kFloatDTypes) {
      if (data.at("dtype").get<std::string>() == to_string(dtype)) dtype_ = dtype;
    }
    for (const Operand& operand : test_case_.operands) {
      const json& input = data["inputs"][is_read(operand.role) ? operand.name : get_first_name()];
      const std::vector<float> values = flatten_values(input);
      const Array& array = arrays_.emplace_back(dtype_, std::ssize(values));
      for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, values[i]);
      views_.push_back(array.view(infer_shape(input)));
    }
    if (is_in_place()) views_.back() = views_.front();
  }

  void check() const {
    Arrays before = arrays_;
    if (data_.contains("error")) {
      EXPECT_THROW(run_step(), std::invalid_argument);
      EXPECT_TRUE(are_identical(arrays_, before));
      return;
    }
    for (int n = 0; n < get_step_count(); ++n) {
      before = arrays_;
      run_step();
    }
    if (is_sparse_) before[3] = sum_gradients();
    int result_index = 0;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      if (!is_written(test_case_.operands[k].role)) continue;
      const std::size_t storage_index = is_in_place() && k + 1 == arrays_.size() ? 0 : k;
      check_operand(test_case_.operands[storage_index].name, arrays_[storage_index], before,
                    result_index++);
    }
  }

 private:
  const char* get_first_name() const { return test_case_.operands[0].name; }
  bool is_in_place() const { return test_case_.operands[0].role == Role::variable; }
  int get_step_count() const { return data_.value("steps", 1); }
  Shape get_indices() const { return data_["inputs"]["indices"].get<Shape>(); }

  void run_step() const {
    if (!is_sparse_) return test_case_.run(views_);
    FtrlParams params;
    for (const auto& parameter : ops::ApplyFtrl::parameters) {
      if (data_["params"].contains(parameter.name)) {
        params.*std::get<0>(parameter.member) = parse_number(data_["params"][parameter.name]);
      }
    }
    call_sparse_ftrl(views_[0], views_[1], views_[2], views_[3], get_indices(), params);
  }

  Array sum_gradients() const {
    Array sums(DType::float32, arrays_[0].size());
    const std::int64_t width = sums.size() / views_[0].shape()[0];
    const Shape rows = get_indices();
    for (std::int64_t i = 0; i < arrays_[3].size(); ++i) {
      const std::int64_t index = rows[i / width] * width + i % width;
      sums.set(index, sums[index] + arrays_[3][i]);
    }
    return sums;
  }

  void check_operand(const char* name, const Array& actual, const Arrays& before,
                     int result_index) const {
    const std::vector<float> values = flatten_values(data_["expect"][name]);
    ASSERT_EQ(std::ssize(values), actual.size());
    for (std::int64_t i = 0; i < actual.size(); ++i) {
      // The definition supplies the bound and its scale, and the file the value.
      Expected expected = test_case_.compute_expected(before, i)[result_index];
      expected.value = values[i];
      expected.is_specified = true;
      EXPECT_TRUE(is_within_bound(actual[i], expected, dtype_))
          << name << '[' << i << "] is " << actual[i] << "; expected " << values[i] << ": "
          << compute_ulp_error(actual[i], expected, dtype_) << " ULP";
    }
    if (!data_.contains("published") || !data_["published"].contains(name)) return;
    const json& published = data_["published"];
    std::int64_t i = 0;
    for (const float value : flatten_values(published[name])) {
      EXPECT_NEAR(
          actual[i++], value,
          parse_number(published["atol"]) + parse_number(published["rtol"]) * std::abs(value));
    }
  }

  const json& data_;
  bool is_sparse_;
  OperatorTestCase test_case_;
  DType dtype_{};
  Arrays arrays_;
  std::vector<TensorView> views_;
};

}  // namespace

TILEWISE_SUITE(Cases, kEachEngine);

TEST_P(Cases, All) {
  std::ifstream file(TILEWISE_CASES);
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    const json data = json::parse(line);
    SCOPED_TRACE(data["id"].get<std::string>());
    if (engine != Engine::ascend_sim || data["op"] != "sparse_apply_ftrl") JsonCase(data).check();
  }
  EXPECT_GE(count, 106);
}

}  // namespace tilewise::testing
