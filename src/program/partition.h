// Dividing a tensor Program into passes, as few as its reductions allow.
#pragma once

#include <memory>

#include "program/extents.h"
#include "program/pass.h"

namespace tilewise::ir {

enum class Content { reduction, column_indices, random };

/// An array that only the passes see. It is contiguous, and in the plan's precision unless it is of
/// kRandomDType.
struct Temporary {
  ExtentList extents;
  Content content;
  int seed_slot = 0;  // Of random numbers.
};

/// Which array is an operand of a pass. The Program's operands are numbered before the temporaries.
struct ArrayBinding {
  std::size_t array;
  Axes axes;  // Those of the pass that correspond, in order, to the array's extents.

  /// By axis of the pass. The array may be several times as long as the pass, which then covers the
  /// part with this index.
  std::array<std::uint8_t, kMaxRank> part_indices{};

  auto operator<=>(const ArrayBinding&) const = default;
};

/// How a call computes one scalar of a pass: scalars[slot] - decrement, or a product of extents.
struct ScalarBinding {
  Type type;  // scalar or exponent.
  std::uint32_t slot;
  std::uint32_t decrement;
  ExtentList counted_extents{};
};

struct PlannedPass {
  std::unique_ptr<const Pass> pass;
  ExtentList extents;
  std::vector<ArrayBinding> arrays;    // For each operand.
  std::vector<ScalarBinding> scalars;  // In the order of their words.
};

struct Plan {
  Precision precision;
  std::vector<Temporary> temporaries;
  std::vector<PlannedPass> passes;  // In the order in which they must run.
};

struct PlanOptions {
  Precision precision;
  /// Whether a reduction over the last axis may share a pass with the elements that use it.
  bool fuses_rows;
  /// Whether random numbers are in memory, and so not of kRandomDType.
  bool stores_random_numbers = false;

  bool operator==(const PlanOptions&) const = default;
};

/// Throws ValueError if one result needs more operands than a kernel may have.
Plan partition_reductions(const std::string& name, const Program& program,
                          const ShapeAnalysis& shapes, PlanOptions options);

}  // namespace tilewise::ir
