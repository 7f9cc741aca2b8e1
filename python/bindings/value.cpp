// _core.Value, the base of the package's tracer value. It uses Python's C API directly, because a
// formula creates one for each operation of each call.
#include "python/bindings/value.h"

#include "program/axes.h"
#include "python/bindings/bind.h"
#include "python/bindings/formula_trace.h"
#include "python/bindings/libraries.h"
#include "python/bindings/primitives.h"

namespace tilewise::python {
namespace {

PyTypeObject* value_type = nullptr;  // The package's subclass.

/// Returns compute(trace) to Python, or else raises its exception.
template <class Compute>
PyObject* call_in_trace(Compute compute) noexcept {
  try {
    return compute(FormulaTrace::require_current()).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <ir::Opcode kOpcode, class... Operands>
PyObject* apply_operator(Operands... operands) {
  return call_in_trace([&](FormulaTrace& trace) {
    const std::array arguments{trace.to_expression(operands)...};
    return trace.make_temporary(trace.get_builder().apply(kOpcode, arguments));
  });
}

PyObject* apply_method(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  return call_in_trace([&](FormulaTrace& trace) {
    if (count < 2 || count > 3) throw TypeError("_apply takes a name, operands and any options");
    return apply_primitive(
        trace, arguments[0], nb::cast<nb::tuple>(nb::handle(arguments[1])),
        count == 3 ? nb::cast<nb::tuple>(nb::handle(arguments[2])) : nb::tuple());
  });
}

/// A property that is get(trace, expression).
template <auto kGet>
PyObject* get_property(PyObject* self, void*) {
  return call_in_trace([&](FormulaTrace& trace) { return kGet(trace, trace.to_expression(self)); });
}

/// For each dimension: None if its extent is 1, or else as wrap_extent gives it.
nb::object list_extents(FormulaTrace&, const ir::Expression& value) {
  nb::list extents;
  for (int axis = value.shape.rank - 1; axis >= 0; --axis) {
    const ir::Extent extent = value.shape.extents[axis];
    extents.append(ir::has_axis(value.shape.axes, axis) ? wrap_extent(extent) : nb::none());
  }
  return nb::tuple(extents);
}

nb::object get_shape(FormulaTrace& trace, const ir::Expression& value) {
  nb::list shape;
  for (int axis = value.shape.rank - 1; axis >= 0; --axis) {
    const std::int64_t extent = trace.get_builder().get_extent(value.shape, axis);
    const auto [operand, source_axis, log2_scale] = value.shape.extents[axis];
    if (extent == kSymbolicExtent) {
      const nb::object base = trace.get_input(operand).attr("shape")[nb::int_(-1 - source_axis)];
      const nb::int_ factor(std::int64_t{1} << std::abs(log2_scale));
      shape.append(log2_scale == 0 ? base
                                   : (log2_scale > 0 ? base * factor : base.floor_div(factor)));
    } else {
      shape.append(extent);
    }
  }
  return nb::tuple(shape);
}

nb::object get_rank(FormulaTrace&, const ir::Expression& value) {
  return nb::int_(value.shape.rank);
}

nb::object is_pytorch(FormulaTrace& trace, const ir::Expression&) {
  return nb::bool_(trace.has_tensors());
}

nb::object get_library_dtype(FormulaTrace& trace, const ir::Expression& value) {
  return trace.has_tensors() ? pytorch::to_dtype(value.get_dtype())
                             : numpy::to_descriptor(value.get_dtype());
}

template <class Function>
void* to_slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

nb::object make_value(std::uint64_t trace_id, const ir::Expression& expression,
                      Mutability mutability) {
  nb::object object = nb::steal(PyType_GenericAlloc(value_type, 0));
  if (!object) throw nb::python_error();
  auto* const value = reinterpret_cast<ValueObject*>(object.ptr());
  value->trace_id = trace_id;
  value->mutability = mutability;
  value->expression = expression;
  return object;
}

ValueObject* to_value(nb::handle object) {
  return Py_TYPE(object.ptr()) == value_type ? reinterpret_cast<ValueObject*>(object.ptr())
                                             : nullptr;
}

void bind_value(nb::module_& module) {
  using ir::Opcode;
  static PyMethodDef methods[] = {
      {"_apply", reinterpret_cast<PyCFunction>(to_slot(apply_method)), METH_FASTCALL, nullptr}, {}};
  static PyGetSetDef properties[] = {
      {"shape", get_property<get_shape>, nullptr, nullptr, nullptr},
      {"ndim", get_property<get_rank>, nullptr, nullptr, nullptr},
      {"dtype", get_property<get_library_dtype>, nullptr, nullptr, nullptr},
      {"_extents", get_property<list_extents>, nullptr, nullptr, nullptr},
      {"_is_pytorch", get_property<is_pytorch>, nullptr, nullptr, nullptr},
      {}};
  // The subclass has every operator. These few skip its Python code.
  PyType_Slot slots[] = {
      {Py_nb_add, to_slot(apply_operator<Opcode::add, PyObject*, PyObject*>)},
      {Py_nb_subtract, to_slot(apply_operator<Opcode::subtract, PyObject*, PyObject*>)},
      {Py_nb_multiply, to_slot(apply_operator<Opcode::multiply, PyObject*, PyObject*>)},
      {Py_nb_true_divide, to_slot(apply_operator<Opcode::divide, PyObject*, PyObject*>)},
      {Py_nb_negative, to_slot(apply_operator<Opcode::negate, PyObject*>)},
      {Py_tp_methods, methods},
      {Py_tp_getset, properties},
      {}};
  PyType_Spec spec{"tilewise._core.Value", sizeof(ValueObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  const nb::object type = nb::steal(PyType_FromSpec(&spec));
  if (!type) throw nb::python_error();
  module.attr("Value") = type;
  module.def("set_value_type", [](const nb::type_object& subclass) {
    value_type = reinterpret_cast<PyTypeObject*>(subclass.inc_ref().ptr());
  });
}

}  // namespace tilewise::python
