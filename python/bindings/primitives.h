// The operations that a Python formula records. The package writes all others in terms of them.
#pragma once

#include "python/bindings/formula_trace.h"

namespace tilewise::python {

/// `_core.pyi` lists each name's operands and options.
nb::object apply_primitive(FormulaTrace& trace, nb::handle name, const nb::tuple& operands,
                           const nb::tuple& options);

/// Records a C++ formula on the arrays that it reads and its parameters' values. Returns what its
/// function would.
nb::object apply_operator(FormulaTrace& trace, const detail::Operator& op, const nb::tuple& arrays,
                          const nb::tuple& values, bool is_whole_formula = false);

}  // namespace tilewise::python
