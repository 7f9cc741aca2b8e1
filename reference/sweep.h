// Inputs for finding the maximum error.
#pragma once

#include "reference/test_case.h"

namespace tilewise::reference {

/// A mixture of typical values, every magnitude, neighbours of powers of two, and special values.
/// Values of one kind come in runs, so that vectors both with and without special lanes occur.
Arrays make_sweep_arrays(const OperatorTestCase& test_case, DTypes dtypes, std::int64_t size,
                         std::mt19937& rng);

/// Formats the inputs of element i as hexadecimal floats.
std::string describe_inputs(const OperatorTestCase& test_case, const Arrays& arrays,
                            std::int64_t i);

}  // namespace tilewise::reference
