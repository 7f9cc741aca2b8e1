#pragma once

#include "reference/test_case.h"

namespace tilewise::bench {

/// Runs `test_case` once on `views`, and compares a sample of the results with float64. Throws
/// std::runtime_error if one exceeds its error bound.
void validate_results(const reference::OperatorTestCase& test_case,
                      std::span<const TensorView> views);

}  // namespace tilewise::bench
