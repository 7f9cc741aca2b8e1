// Running a tensor Program on Python's arrays.
#pragma once

#include "call/run_program.h"
#include "python/bindings/array.h"

namespace tilewise::python {

/// `targets` has an array to write for each output, or else a null handle, for which a new array of
/// `lead`'s library is allocated. Sets `outputs` to those arrays.
void run_program(detail::ProgramCall call, std::span<const Array* const> inputs, const Array& lead,
                 std::span<const nb::handle> targets, std::span<nb::object> outputs);

}  // namespace tilewise::python
