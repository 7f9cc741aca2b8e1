#include "python/bindings/formula.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/bindings/bind.h"
#include "python/bindings/call.h"
#include "python/bindings/primitives.h"
#include "python/bindings/traced_call.h"

namespace tilewise::python {
namespace {

void require_no_options(const char* name, nb::handle out, nb::handle engine) {
  if (out.is_none() && engine.is_none()) return;
  detail::throw_error<TypeError>(name, "out and engine must be None in a call inside a formula");
}

nb::object call_formula(const Formula& formula, nb::handle body, const nb::tuple& arguments,
                        const nb::dict& keywords, nb::handle out, nb::handle engine) {
  if (FormulaTrace* enclosing = FormulaTrace::get_current()) {
    require_no_options(formula.name.c_str(), out, engine);
    return formula.record(*enclosing, body, arguments, keywords);
  }
  FormulaTrace trace(formula.name.c_str());
  return TracedCall(trace, formula.record(trace, body, arguments, keywords)).run(out, engine);
}

nb::tuple trace_formula(const Formula& formula, nb::handle body, const nb::tuple& arguments,
                        const nb::dict& keywords) {
  FormulaTrace trace(formula.name.c_str());
  return TracedCall(trace, formula.record(trace, body, arguments, keywords)).describe();
}

}  // namespace

nb::object Formula::record(FormulaTrace& trace, nb::handle body, const nb::tuple& arguments,
                           const nb::dict& keywords) const {
  const auto wrap = [&](const char* parameter, nb::handle argument) {
    return trace.wrap_argument(parameter, argument, std::ranges::count(state_names, parameter) > 0);
  };
  const nb::tuple values = build_tuple(arguments.size(), [&](std::size_t i) {
    return wrap(i < positional_names.size() ? positional_names[i].c_str() : "an argument",
                arguments[i]);
  });
  nb::object keyword_values;
  if (!keywords.empty()) {
    keyword_values = nb::dict();
    for (const auto [key, argument] : keywords) {
      keyword_values[key] = wrap(nb::cast<const char*>(key), argument);
    }
  }
  nb::object result = nb::steal(PyObject_Call(body.ptr(), values.ptr(), keyword_values.ptr()));
  if (!result) throw nb::python_error();
  return result;
}

nb::object record_operator(FormulaTrace& trace, const detail::Operator& op, const nb::tuple& arrays,
                           const nb::tuple& values) {
  const auto wrap = [&](std::size_t i) {
    const auto [name, role] = op.operands[i];
    nb::object value = trace.wrap_argument(name, arrays[i], role == Role::state);
    if (role != Role::variable) return value;
    const ir::Expression variable = trace.to_expression(value);  // The cast keeps its dtype.
    return trace.make_temporary(trace.get_builder().cast(variable, variable.get_dtype()));
  };
  if (op.is_tensor_operator) trace.get_builder().allow_half_precision();
  return apply_operator(trace, op, build_tuple(arrays.size(), wrap), values, true);
}

nb::object call_traced_operator(const detail::Operator& op, const nb::tuple& arrays,
                                const nb::tuple& values, nb::handle out, nb::handle engine) {
  if (FormulaTrace* enclosing = FormulaTrace::get_current()) {
    require_no_options(op.name, out, engine);
    return apply_operator(*enclosing, op, arrays, values);
  }
  const bool replaces_variable = out.is_none() && op.operands[0].role == Role::variable;
  FormulaTrace trace(op.name);
  return TracedCall(trace, record_operator(trace, op, arrays, values),
                    op.operands.subspan(replaces_variable ? 0 : arrays.size()))
      .run(replaces_variable ? arrays[0] : out, engine);
}

void bind_formula(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<Formula> type(module, "Formula");
  type.def("__init__", [](Formula* self, const std::string& name, const Names& positional_names,
                          const Names& state_names) {
    new (self) Formula{name, positional_names, state_names};
  });
  type.def("call", call_formula, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none());
  type.def("trace", trace_formula);
  module.def("apply", [](nb::handle name, const nb::tuple& operands, const nb::tuple& options) {
    return apply_primitive(FormulaTrace::require_current(), name, operands, options);
  });
  module.def("add_symbol", [](nb::handle symbol) {
    FormulaTrace& trace = FormulaTrace::require_current();
    return trace.make_read_only(trace.add_symbol(symbol));
  });
}

}  // namespace tilewise::python
