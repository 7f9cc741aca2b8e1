// The parts of the extension module.
#pragma once

#include "kernels/program/operator.h"
#include "program/tensor_program.h"
#include "python/bindings/array.h"

namespace tilewise::python {

/// A _core.Operator that refers to `op`, which must last for the process.
nb::object wrap_operator(const detail::Operator& op);

/// The operator that `op` names as its Gradient, or null.
const detail::Operator* find_declared_gradient(const detail::Operator& op);

nb::object wrap_program(const ir::TensorProgram& program);

/// An input's index, and its dimension counted from -1.
nb::object wrap_extent(ir::Extent extent);

/// A PyTorch tensor of any floating dtype.
Array view_gradient(const Argument& argument);

void bind_value(nb::module_& module);
void bind_formula(nb::module_& module);
void bind_program(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_generate_code(nb::module_& module);
void bind_loaded(nb::module_& module);
void bind_collect_updates(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_optimizer(nb::module_& module);

}  // namespace tilewise::python
