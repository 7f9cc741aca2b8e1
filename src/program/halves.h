// Moving a tensor Program's halves and joins to where passes can treat them as views of arrays.
#pragma once

#include "program/extents.h"

namespace tilewise::ir {

/// The most times that a value may be halved, along all of its axes together.
inline constexpr std::size_t kMaxHalvings = 8;

/// Whether it has a half or a join.
bool has_halves(const Program& program);

/// An equivalent Program, without checks. Among the nodes whose values its stores need, a half is
/// only of an array (a load, column_index or random_uniform) or of another half, and a join is only
/// used by a store or by another join. Throws ValueError if that takes more than kMaxHalvings.
Program resolve_halves(const char* name, const Program& program, const ShapeAnalysis& shapes);

}  // namespace tilewise::ir
