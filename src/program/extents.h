// Which extents of a Program's arrays must be equal. A Program holds none of their values.
#pragma once

#include <algorithm>
#include <compare>
#include <limits>

#include "program/program.h"
#include "tilewise/tensor_view.h"

namespace tilewise::ir {

/// Stands for a base times a power of two. The base is the extent of one axis of an input, or 1.
struct Extent {
  std::int16_t operand;  // Negative if the base is 1.
  std::uint8_t axis;     // 0 is the last.
  std::int8_t log2_scale;

  bool is_constant() const { return operand < 0; }
  Extent get_base() const { return {operand, axis, 0}; }

  /// Its value, from that of its base. It rounds down, and saturates.
  std::int64_t apply_scale(std::int64_t base) const {
    if (log2_scale <= 0) return base >> -log2_scale;
    return std::min(base, std::numeric_limits<std::int64_t>::max() >> log2_scale) << log2_scale;
  }

  auto operator<=>(const Extent&) const = default;
};

inline constexpr Extent kUnitExtent{-1, 0, 0};

constexpr Extent make_extent(std::size_t operand, int axis) {
  return {static_cast<std::int16_t>(operand), static_cast<std::uint8_t>(axis), 0};
}

/// `extent` times 2^log2_factor. Throws ValueError if its scale is out of range.
Extent scale_extent(Extent extent, int log2_factor);

/// By axis. The entry of an axis whose extent is 1 means nothing.
using ExtentArray = std::array<Extent, kMaxRank>;

/// The extents of the axes along which a value varies, the last axis first.
using ExtentList = std::vector<Extent>;

/// Of all the extents that must be equal up to a scale, its results have the same base.
class ShapeAnalysis {
 public:
  /// Throws ValueError if an extent would have to equal a half of itself.
  explicit ShapeAnalysis(const Program& program);

  Axes get_axes(NodeId id) const { return axes_[id]; }

  /// Those of a node's extents that belong to `axes`.
  ExtentList list_extents(NodeId id, Axes axes) const;
  ExtentList list_extents(NodeId id) const { return list_extents(id, axes_[id]); }

  /// Of an input or an output.
  const ExtentList& get_operand_extents(std::size_t operand) const {
    return operand_extents_[operand];
  }

  /// Those with a scale below 1, whose bases must be divisible by its inverse.
  const ExtentList& get_divided_extents() const { return divided_extents_; }

 private:
  ExtentArray infer_extents(const Node& node);
  void unify_extents(Extent a, Extent b);
  Extent find_representative(Extent extent) const;
  void require_integer(Extent extent);

  std::vector<Axes> axes_;            // For each node.
  std::vector<ExtentArray> extents_;  // For each node.
  std::vector<ExtentArray> parents_;  // For each operand: a union-find forest, weighted by scales.
  std::vector<ExtentList> operand_extents_;
  ExtentList divided_extents_;
};

}  // namespace tilewise::ir
