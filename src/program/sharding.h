// The ways to divide a tensor Program's arrays among devices, so that each runs it on its shards.
#pragma once

#include "program/extents.h"

namespace tilewise::ir {

/// Each device has the whole array.
inline constexpr int kReplicated = -1;
/// The output is the sum of the devices' results.
inline constexpr int kPartialSum = -2;

/// For each operand: the dimension that is divided, counted from the first, or one of the above.
using Sharding = std::vector<int>;

/// One for each extent that may be divided.
std::vector<Sharding> list_shardings(const Program& program, const ShapeAnalysis& shapes);

}  // namespace tilewise::ir
