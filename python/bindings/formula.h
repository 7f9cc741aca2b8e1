// Calls that trace into a tensor Program: those of Python formulas and of loaded operators.
#pragma once

#include <string>
#include <vector>

#include "python/bindings/formula_trace.h"

namespace tilewise::python {

/// What `tilewise.fuse` knows of a function. The function itself stays in Python, where the garbage
/// collector sees it.
struct Formula {
  std::string name;
  std::vector<std::string> positional_names;
  std::vector<std::string> state_names;

  /// Returns the result of `body`, with values in place of the arrays among its arguments.
  nb::object record(FormulaTrace& trace, nb::handle body, const nb::tuple& arguments,
                    const nb::dict& keywords) const;
};

/// The same for an operator. Its variable is not assigned: the new value is the result.
nb::object record_operator(FormulaTrace& trace, const detail::Operator& op, const nb::tuple& arrays,
                           const nb::tuple& values);

/// A call of an operator that may broadcast, or of any operator inside a formula.
nb::object call_traced_operator(const detail::Operator& op, const nb::tuple& arrays,
                                const nb::tuple& values, nb::handle out, nb::handle engine);

}  // namespace tilewise::python
