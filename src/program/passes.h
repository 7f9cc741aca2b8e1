// Transformations of a Program. None reorders arithmetic.
#pragma once

#include <functional>
#include <optional>

#include "program/program.h"

namespace tilewise::ir {

/// Merges equal nodes and removes unused ones.
Program simplify(const Program& program);

/// Calls replace(node, trace) for each node, with a Tracer active. The node's arguments index
/// `trace`, in which `replace` records whatever replaces it. It returns the new node.
Program retrace(const Program& program, const std::function<NodeId(Node, const Trace&)>& replace);

/// Replaces each operation that has a decomposition, unless the engine lists it in `overridden`.
Program decompose(const Program& program, std::span<const Opcode> overridden);

/// Leaves only the operations of float64.h. The other decompositions suit float32 alone.
Program decompose_for_float64(const Program& program);

/// The Program for elements where every expect_true is true, which it checks with `require` nodes.
/// Empty if there is no expect_true.
std::optional<Program> specialize_expected(const Program& program);

}  // namespace tilewise::ir
