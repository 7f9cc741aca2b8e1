#include "python/bindings/primitives.h"

#include <nanobind/stl/string_view.h>

#include "program/dtypes.h"
#include "program/inline_operator.h"
#include "program/operations.h"
#include "python/bindings/bind.h"
#include "python/bindings/call.h"

namespace tilewise::python {
namespace {

using ir::Expression;
using ir::Opcode;

const ir::Operation* find_operation(nb::handle name) {
  static const nb::handle indices = [] {
    nb::dict table;
    for (const ir::Operation& operation : ir::get_operations()) {
      // These take options that only apply_primitive reads.
      if (operation.opcode >= Opcode::first_half && operation.opcode <= Opcode::squeeze) continue;
      table[nb::cast(operation.name)] = static_cast<int>(operation.opcode);
    }
    return table.release();
  }();
  const nb::handle index = PyDict_GetItem(indices.ptr(), name.ptr());
  return index ? &ir::get_operations()[nb::cast<std::size_t>(index)] : nullptr;
}

int read_axis(const char* function, nb::handle axis) {
  return static_cast<int>(to_integer({function, "axis", axis}, -kMaxRank, kMaxRank - 1));
}

Expression apply_reduction(ir::Builder& builder, Opcode opcode, const Expression& value,
                           const nb::tuple& options) {
  const nb::handle axis = options[0];
  ir::AxisList axes;
  if (!axis.is_none()) {
    const nb::tuple list =
        PyTuple_Check(axis.ptr()) ? nb::borrow<nb::tuple>(axis) : nb::make_tuple(axis);
    if (list.empty())
      detail::throw_error<ValueError>(builder.get_name(),
                                      "axis is () but must be None or name an axis");
    for (const nb::handle entry : list) {
      const ir::AxisList one(read_axis(builder.get_name(), entry));
      axes.from_first |= one.from_first;
      axes.from_last |= one.from_last;
    }
  }
  return builder.reduce(opcode, value, axes, nb::cast<bool>(options[1]));
}

Expression apply_table_operation(FormulaTrace& trace, const ir::Operation& operation,
                                 const nb::tuple& operands, const nb::tuple& options) {
  if (operands.size() != operation.signature.argument_count) {
    detail::throw_error<TypeError>(trace.get_name(), operation.name, " takes ",
                                   operation.signature.argument_count, " arguments; got ",
                                   operands.size());
  }
  std::array<Expression, 3> arguments;
  for (std::size_t i = 0; i < operands.size(); ++i) arguments[i] = trace.to_expression(operands[i]);
  if (ir::takes_axes(operation.opcode)) {
    return apply_reduction(trace.get_builder(), operation.opcode, arguments[0], options);
  }
  return trace.get_builder().apply(operation.opcode, std::span(arguments).first(operands.size()));
}

/// An array library would let an assignment to either show in the other.
nb::object make_view(FormulaTrace& trace, nb::handle base, const Expression& expression) {
  ValueObject* const value = to_value(base);
  if (value != nullptr && value->mutability == Mutability::temporary)
    value->mutability = Mutability::read_only;
  return trace.make_read_only(expression);
}

void assign_value(FormulaTrace& trace, nb::handle target, const Expression& expression) {
  const Expression previous = trace.to_expression(target);
  ValueObject* const value = to_value(target);
  if (value == nullptr || value->mutability == Mutability::read_only) {
    detail::throw_error<TypeError>(
        trace.get_name(),
        "an input, a captured array or an array with a view cannot be changed in place. Write "
        "x = x + y, or declare an argument as state with @tilewise.fuse(state=[...])");
  }
  value->expression = trace.get_builder().assign(previous, expression);
}

/// Gives y = op(x) the derivative that its declared Gradient computes.
Expression attach_gradient(ir::Builder& builder, const detail::Operator& gradient,
                           const void* params, const Expression& x, const Expression& y) {
  std::array values{builder.add_scalar(1), x, Expression{}};
  ir::inline_operator(builder, gradient, params, values);
  const Expression detached = builder.apply(Opcode::detach, std::array{y});
  return builder.apply(Opcode::with_derivative, std::array{detached, x, values[2]});
}

}  // namespace

nb::object apply_primitive(FormulaTrace& trace, nb::handle name, const nb::tuple& operands,
                           const nb::tuple& options) {
  if (const ir::Operation* operation = find_operation(name)) {
    const Expression result = apply_table_operation(trace, *operation, operands, options);
    return operation->opcode == Opcode::detach ? make_view(trace, operands[0], result)
                                               : trace.make_temporary(result);
  }
  const auto primitive = nb::cast<std::string_view>(name);
  if (primitive == "operator") {
    const bool is_whole_formula = options.size() > 2 && nb::cast<bool>(options[2]);
    if (is_whole_formula) trace.get_builder().allow_half_precision();
    return apply_operator(trace, nb::cast<const detail::Operator&>(options[0]), operands,
                          nb::cast<nb::tuple>(options[1]), is_whole_formula);
  }
  ir::Builder& builder = trace.get_builder();
  const Expression value = trace.to_expression(operands[0]);
  if (primitive == "assign") {
    assign_value(trace, operands[0], trace.to_expression(operands[1]));
    return nb::borrow(operands[0]);
  }
  if (primitive == "cast") {
    const auto dtype_name = nb::cast<std::string_view>(options[0]);
    const std::optional<DType> dtype = ir::find_dtype(dtype_name);
    if (!dtype)
      detail::throw_error<TypeError>(trace.get_name(), "a formula cannot cast to ", dtype_name);
    ValueObject* const source = to_value(operands[0]);
    if (source == nullptr || source->mutability != Mutability::state ||
        *dtype != value.get_dtype()) {
      return trace.make_temporary(builder.cast(value, *dtype));
    }
    source->expression = builder.cast(value, *dtype);
    return nb::borrow(operands[0]);  // As in PyTorch, so that an update of it reaches the state.
  }
  if (primitive == "copy") return trace.make_temporary(value);
  if (primitive == "unsqueeze" || primitive == "squeeze") {
    const int dim = read_axis(trace.get_name(), options[0]);
    return make_view(
        trace, operands[0],
        primitive == "squeeze" ? builder.squeeze(value, dim) : builder.unsqueeze(value, dim));
  }
  detail::throw_error<ValueError>(trace.get_name(), "there is no operation named ", primitive);
}

nb::object apply_operator(FormulaTrace& trace, const detail::Operator& op, const nb::tuple& arrays,
                          const nb::tuple& values, bool is_whole_formula) {
  const Params params(op, values, 0);
  std::vector<Expression> expressions(op.operands.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const auto [name, role] = op.operands[i];
    expressions[i] = role == Role::optional && arrays[i].is_none()
                         ? Expression::make_omitted()
                         : trace.to_expression(arrays[i], name);
  }
  const Expression first = expressions[0];
  ir::inline_operator(trace.get_builder(), op, params.data(), expressions, is_whole_formula);
  if (const detail::Operator* gradient = find_declared_gradient(op)) {
    expressions[1] =
        attach_gradient(trace.get_builder(), *gradient, params.data(), first, expressions[1]);
  }

  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (op.operands[i].role == Role::state) assign_value(trace, arrays[i], expressions[i]);
  }
  if (op.operands[0].role == Role::variable) {
    assign_value(trace, arrays[0], expressions.back());
    return nb::borrow(arrays[0]);
  }
  const std::size_t output_count = expressions.size() - arrays.size();
  if (output_count == 0) return nb::none();
  return make_result(output_count, [&](std::size_t i) {
    return trace.make_temporary(expressions[arrays.size() + i]);
  });
}

}  // namespace tilewise::python
