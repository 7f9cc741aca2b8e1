// The class _core.Operator, and an instance of it for each built-in operator.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <charconv>

#include "engines/cpu/precompiled.h"
#include "program/parameters.h"
#include "program/sample_calls.h"
#include "python/bindings/bind.h"
#include "python/bindings/call.h"
#include "python/bindings/formula.h"
#include "tilewise/tilewise.h"

namespace tilewise::python {
namespace {

using detail::Operator;

nb::list list_operands(const Operator& op) {
  constexpr const char* kRoleNames[] = {"input", "variable", "state", "output", "optional"};
  nb::list operands;
  for (const auto [name, role] : op.operands) {
    operands.append(nb::make_tuple(name, kRoleNames[static_cast<int>(role)]));
  }
  return operands;
}

template <class T>
nb::object to_python_value(T value) {
  return nb::cast(value);
}

/// The shortest decimal that rounds to `value`, so that a signature shows 0.1f as 0.1.
nb::object to_python_value(float value) {
  std::array<char, 32> digits{};
  std::to_chars(digits.data(), digits.data() + digits.size(), value);
  return nb::float_(nb::str(digits.data()));
}

nb::object to_python_value(const TensorShape& shape) {
  return build_tuple(shape.rank(), [&](std::size_t i) { return nb::int_(shape.begin()[i]); });
}

nb::object get_python_value(const detail::ParameterInfo& parameter, const void* params) {
  return visit_parameter_type(parameter.type, [&]<class T>(const T&) {
    return to_python_value(detail::get_parameter<T>(parameter, params));
  });
}

nb::list list_parameters(const Operator& op) {
  const nb::object required = nb::module_::import_("inspect").attr("Parameter").attr("empty");
  nb::list parameters;
  for (const detail::ParameterInfo& parameter : op.parameters) {
    const nb::object value = get_python_value(parameter, op.default_params);
    const nb::object type = parameter.type == detail::ParameterType::optional
                                ? nb::float_(0.0).type() | nb::none()
                                : nb::borrow(value.type());
    parameters.append(
        nb::make_tuple(parameter.name, type, has_valid_default(op, parameter) ? value : required));
  }
  return parameters;
}

nb::list describe_sample_calls(const Operator& op) {
  nb::list calls;
  for (const ir::TypedSampleCall& call : ir::list_sample_calls(op)) {
    const auto describe_array = [&](std::size_t i) -> nb::object {
      const auto& [is_given, rank, needs_gradient, dtype] = call.arrays[i];
      if (!is_given) return nb::none();
      return nb::make_tuple(rank, to_string(dtype.value()), needs_gradient);
    };
    const auto get_value = [&](std::size_t i) {
      return get_python_value(op.parameters[i], call.params.data());
    };
    calls.append(nb::make_tuple(build_tuple(call.arrays.size(), describe_array),
                                build_tuple(op.parameters.size(), get_value)));
  }
  return calls;
}

nb::object call_operator(const Operator& op, const nb::tuple& arrays, const nb::tuple& values,
                         nb::handle out, nb::handle engine_name) {
  if (!op.requires_equal_operands || FormulaTrace::get_current() != nullptr) {
    return call_traced_operator(op, arrays, values, out, engine_name);
  }
  const Engine engine = read_engine(op.name, engine_name);
  return Invocation(op, arrays, values, 0).run(out, engine);
}

/// `arguments` are tensors that tilewise.torch has already checked, and then the parameters.
nb::object call_torch(const Operator& op, const nb::args& arguments) {
  const std::size_t tensor_count = op.operands.size() - 1;
  return Invocation(op, arguments, arguments, tensor_count, Array::CheckedTensor())
      .run(nb::none(), Engine::automatic);
}

nb::object call_sparse_ftrl(const nb::tuple& arrays, nb::handle indices, const nb::tuple& values,
                            nb::handle engine_name) {
  const Operator& op = detail::get_sparse_ftrl_operator();
  const Engine engine = read_engine(op.name, engine_name);
  return Invocation(op, arrays, values, 0).run_sparse(indices, engine);
}

void bind_operator_class(nb::module_& module) {
  using detail::PythonMetadata;
  nb::class_<Operator> type(module, "Operator");
  const auto bind_metadata = [&](const char* name, auto member) {
    type.def_prop_ro(name, [member](const Operator& op) { return op.python.*member; });
  };
  type.def_ro("name", &Operator::name);
  type.def_prop_ro("operands", list_operands);
  type.def_prop_ro("parameters", list_parameters);
  bind_metadata("docstring", &PythonMetadata::docstring);
  type.def_ro("is_tensor_operator", &Operator::is_tensor_operator);
  bind_metadata("signature", &PythonMetadata::signature);
  bind_metadata("torch_module", &PythonMetadata::torch_module);
  bind_metadata("is_16_bit_under_autocast", &PythonMetadata::is_16_bit_under_autocast);
  bind_metadata("is_float32_under_cpu_autocast", &PythonMetadata::is_float32_under_cpu_autocast);
  bind_metadata("has_keyword_only_parameters", &PythonMetadata::has_keyword_only_parameters);
  bind_metadata("has_torch_function", &PythonMetadata::has_torch_function);
  bind_metadata("has_torch_module", &PythonMetadata::has_torch_module);
  bind_metadata("is_float32_under_cuda_autocast", &PythonMetadata::is_float32_under_cuda_autocast);
  type.def("list_sample_calls", describe_sample_calls);
  type.def("call", call_operator, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  type.def("call_torch", call_torch);
}

template <class F>
void add_built_in(nb::module_& module, const F& function) {
  using Op = typename F::Operator;
  module.attr("operators")[function.name()] = wrap_operator(function.get_operator());
  if constexpr (requires { typename Op::Gradient; }) {
    using Gradient = typename Op::Gradient;
    static_assert(std::size(Op::operands) == 2 && std::size(Gradient::operands) == 3 &&
                      std::is_same_v<typename Op::Params, typename Gradient::Params>,
                  "the Gradient of (x, out) must take (grad, x, out) and the same Params");
    module.attr("gradients")[function.name()] = std::get<Function<Gradient>>(operators).name();
  }
}

}  // namespace

nb::object wrap_operator(const Operator& op) { return nb::cast(&op, nb::rv_policy::reference); }

const Operator* find_declared_gradient(const Operator& op) {
  const Operator* gradient = nullptr;
  const auto check = [&]<class F>(const F& function) {
    using Op = typename F::Operator;
    if constexpr (requires { typename Op::Gradient; }) {
      if (&op != &function.get_operator()) return;
      gradient = &std::get<Function<typename Op::Gradient>>(operators).get_operator();
    }
  };
  std::apply([&](const auto&... functions) { (check(functions), ...); }, operators);
  return gradient;
}

void bind_operators(nb::module_& module) {
  bind_operator_class(module);
  module.attr("operators") = nb::dict();
  module.attr("gradients") = nb::dict();
  std::apply([&](const auto&... functions) { (add_built_in(module, functions), ...); },
             std::tuple_cat(operators, optimizers, nn::operators));
  module.def("get_precompiled_miss_count", [] { return cpu::precompiled_miss_count; });
  module.def("engines", [] { return list_engine_names(true); });
  module.def("sparse_apply_ftrl", call_sparse_ftrl, nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg().none());
}

}  // namespace tilewise::python
