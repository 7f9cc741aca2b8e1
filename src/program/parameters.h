// Reading, writing and validating an operator's parameters through its schema.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "kernels/program/operator.h"

namespace tilewise::detail {

/// Returns visit(T()), for the C++ type T that `type` names.
template <class Visit>
auto visit_parameter_type(ParameterType type, Visit visit) {
  if (type == ParameterType::float32) return visit(float());
  if (type == ParameterType::float64) return visit(double());
  if (type == ParameterType::int32) return visit(std::int32_t());
  if (type == ParameterType::int64) return visit(std::int64_t());
  if (type == ParameterType::boolean) return visit(bool());
  if (type == ParameterType::optional) return visit(std::optional<double>());
  if (type == ParameterType::choice) return visit(std::string_view());
  return visit(TensorShape());
}

/// The member of `params`, whose type is T.
template <class T>
T get_parameter(const ParameterInfo& parameter, const void* params) {
  T value{};
  std::memcpy(static_cast<void*>(&value), static_cast<const std::byte*>(params) + parameter.offset,
              sizeof value);
  return value;
}

template <class T>
void set_parameter(const ParameterInfo& parameter, void* params, const T& value) {
  std::memcpy(static_cast<std::byte*>(params) + parameter.offset, &value, sizeof value);
}

/// For an operator that has a step_offset.
inline Step get_step(const Operator& op, const void* params) {
  Step step{};
  std::memcpy(&step, static_cast<const std::byte*>(params) + op.step_offset.value(), sizeof step);
  return step;
}

/// Throws ValueError if one is outside its domain.
void check_parameters(const Operator& op, const void* params);

/// The values that a parameter may take, as in "finite and at least 0".
std::string describe_valid_values(const ParameterInfo& parameter);

/// An initializer outside the parameter's domain is not a default.
bool has_valid_default(const Operator& op, const ParameterInfo& parameter);

/// A Params struct.
using ParamsBuffer = std::vector<std::byte>;

ParamsBuffer copy_default_params(const Operator& op);

/// Valid parameters that reach the operator's main variants: its own samples, or else its defaults
/// with one parameter at a time set to values on which formulas commonly branch.
std::vector<ParamsBuffer> list_sample_params(const Operator& op);

}  // namespace tilewise::detail
