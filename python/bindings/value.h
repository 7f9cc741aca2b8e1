// The Python object on which a formula runs.
#pragma once

#include "program/builder.h"
#include "python/bindings/array.h"

namespace tilewise::python {

/// What assignment to a value means.
enum class Mutability { temporary, state, read_only };

struct ValueObject {
  PyObject base;
  std::uint64_t trace_id;
  Mutability mutability;
  ir::Expression expression;
};

nb::object make_value(std::uint64_t trace_id, const ir::Expression& expression,
                      Mutability mutability);

/// Null if it is of another type.
ValueObject* to_value(nb::handle object);

}  // namespace tilewise::python
