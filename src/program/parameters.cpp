#include "program/parameters.h"

#include <algorithm>
#include <cmath>

#include "throw_error.h"

namespace tilewise::detail {
namespace {

inline bool is_valid_value(const ParameterInfo& parameter, double value) {
  if (parameter.domain == Domain::any) return true;
  if (!std::isfinite(value)) return false;
  if (parameter.domain == Domain::non_negative) return value >= 0;
  if (parameter.domain == Domain::positive) return value > 0;
  if (parameter.domain == Domain::unit_interval) return value >= 0 && value <= 1;
  return parameter.domain != Domain::fraction || (value >= 0 && value < 1);
}

bool is_valid_value(const ParameterInfo& parameter, const std::optional<double>& value) {
  return !value || is_valid_value(parameter, *value);
}

bool is_valid_value(const ParameterInfo& parameter, std::string_view value) {
  return !value.empty() && std::ranges::count(parameter.choices, value) > 0;
}

bool is_valid_value(const ParameterInfo&, const TensorShape& shape) {
  return shape.rank() > 0 && *std::min_element(shape.begin(), shape.end()) >= 0;
}

inline bool is_valid(const ParameterInfo& parameter, const void* params) {
  return visit_parameter_type(parameter.type, [&]<class T>(const T&) {
    return is_valid_value(parameter, get_parameter<T>(parameter, params));
  });
}

double to_printable(double value) { return value; }
double to_printable(const std::optional<double>& value) { return value.value_or(0); }
std::string to_printable(std::string_view value) { return '\'' + std::string(value) + '\''; }
Dims to_printable(const TensorShape& shape) { return {shape.begin(), shape.end()}; }

[[noreturn, gnu::cold]] void throw_invalid_parameter(const Operator& op,
                                                     const ParameterInfo& parameter,
                                                     const void* params) {
  std::ostringstream value;
  visit_parameter_type(parameter.type, [&]<class T>(const T&) {
    value << to_printable(get_parameter<T>(parameter, params));
  });
  throw_error<ValueError>(op.name, parameter.name, " is ", value.str(), " but must be ",
                          describe_valid_values(parameter));
}

/// Does nothing unless the parameter is a number.
void set_number(const ParameterInfo& parameter, ParamsBuffer& params, double value) {
  visit_parameter_type(parameter.type, [&]<class T>(const T&) {
    if constexpr (std::is_arithmetic_v<T>) {
      set_parameter(parameter, params.data(), static_cast<T>(value));
    }
  });
}

const char* describe_domain(Domain domain) {
  if (domain == Domain::non_negative) return "finite and at least 0";
  if (domain == Domain::positive) return "finite and greater than 0";
  if (domain == Domain::fraction) return "at least 0 and less than 1";
  if (domain == Domain::unit_interval) return "at least 0 and at most 1";
  return "finite";
}

ParamsBuffer make_valid_params(const Operator& op) {
  ParamsBuffer params = copy_default_params(op);
  for (const ParameterInfo& parameter : op.parameters) {
    if (has_valid_default(op, parameter)) continue;
    for (const double value : {0.7, 1.0}) {  // The second is for a positive integer.
      set_number(parameter, params, value);
      if (is_valid(parameter, params.data())) break;
    }
  }
  return params;
}

}  // namespace

void check_parameters(const Operator& op, const void* params) {
  for (const ParameterInfo& parameter : op.parameters) {
    if (!is_valid(parameter, params)) throw_invalid_parameter(op, parameter, params);
  }
}

std::string describe_valid_values(const ParameterInfo& parameter) {
  if (parameter.type == ParameterType::shape) return "one or more extents of at least 0";
  if (parameter.type != ParameterType::choice) return describe_domain(parameter.domain);
  std::string text;
  for (const std::string_view choice : parameter.choices) {
    if (!choice.empty()) text += (text.empty() ? "one of " : ", ") + to_printable(choice);
  }
  return text;
}

bool has_valid_default(const Operator& op, const ParameterInfo& parameter) {
  return parameter.has_default && is_valid(parameter, op.default_params);
}

ParamsBuffer copy_default_params(const Operator& op) {
  const auto* const begin = static_cast<const std::byte*>(op.default_params);
  return {begin, begin + op.params_size};
}

std::vector<ParamsBuffer> list_sample_params(const Operator& op) {
  std::vector<ParamsBuffer> samples;
  for (auto rest = op.samples; !rest.empty(); rest = rest.subspan(op.params_size)) {
    samples.emplace_back(rest.data(), rest.data() + op.params_size);
  }
  if (!samples.empty()) return samples;

  samples.push_back(make_valid_params(op));
  for (const ParameterInfo& parameter : op.parameters) {
    for (const double value : {0.0, 1.0, 2.0, 3.0, 0.5, 1.7, -0.5, -1.0, -2.0, -1.7}) {
      ParamsBuffer params = samples.front();
      set_number(parameter, params, value);
      if (is_valid(parameter, params.data())) samples.push_back(params);
    }
  }
  return samples;
}

}  // namespace tilewise::detail
