// What an operator adds to formula.h if it depends on its operands' shapes, has optional operands,
// or has its reductions and its gradient compiled ahead of time.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>

#include "tilewise/errors.h"
#include "tilewise/formula.h"
#include "tilewise/tensor_view.h"

namespace tilewise {

/// The base of an operator whose every call builds a tensor Program. Its formula may call
/// `describe`, and its operands may have Role::optional.
struct TensorOperator {};

/// An extent that is not 1, and is otherwise unknown until the Program runs.
inline constexpr std::int64_t kSymbolicExtent = -1;

/// A shape that holds its extents. As a parameter, Python gives it as a sequence or one integer.
class TensorShape {
 public:
  constexpr TensorShape() = default;
  constexpr TensorShape(std::initializer_list<std::int64_t> extents) {
    for (const std::int64_t extent : extents) append(extent);
  }

  constexpr void append(std::int64_t extent) {
    if (rank_ == kMaxRank) throw ValueError("a shape may have at most 16 extents");
    extents_[rank_++] = extent;
  }

  constexpr int rank() const { return rank_; }

  /// `dim` counts from the first, or from -1.
  constexpr std::int64_t operator[](int dim) const { return extents_[dim < 0 ? dim + rank_ : dim]; }

  constexpr const std::int64_t* begin() const { return extents_.data(); }
  constexpr const std::int64_t* end() const { return begin() + rank_; }

 private:
  std::array<std::int64_t, kMaxRank> extents_{};
  int rank_ = 0;
};

/// What `describe(x)` tells a formula about its operand x. An extent may be kSymbolicExtent.
class OperandInfo {
 public:
  const char* name = "";
  bool is_given = false;  // An omitted operand has the value 0, and rank 0.
  DType dtype = DType::float32;
  TensorShape shape;

  /// Throws ValueError: "<name> has shape <shape> but must <requirement> <other>".
  [[noreturn]] virtual void reject_shape(const char* requirement,
                                         const TensorShape* other = nullptr) const = 0;

  /// Throws TypeError: "<name> is <dtype> but must <requirement>".
  [[noreturn]] virtual void reject_dtype(const char* requirement) const = 0;

 protected:
  ~OperandInfo() = default;
};

/// Every extent of a SampleArray.
inline constexpr std::int64_t kSampleExtent = 4;

/// One operand of a SampleCall. The default is an omitted one.
struct SampleArray {
  bool is_given = false;
  int rank = 0;
  bool needs_gradient = false;
  std::optional<DType> dtype{};  // Without it, the array has each of the three kernel dtypes.
};

constexpr SampleArray with_gradient(int rank, std::optional<DType> dtype = {}) {
  return {true, rank, true, dtype};
}

constexpr SampleArray without_gradient(int rank, std::optional<DType> dtype = {}) {
  return {true, rank, false, dtype};
}

/// A call whose CPU kernels, and those of its gradient, are compiled ahead of time. They also serve
/// calls of other ranks and extents that take the same branches.
template <class Params>
struct SampleCall {
  Params params;
  std::array<SampleArray, 4> arrays;  // For each operand that is read.
};

}  // namespace tilewise
