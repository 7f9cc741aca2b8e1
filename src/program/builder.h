// Building a tensor Program, with NumPy's rules for shapes and PyTorch's for dtypes.
#pragma once

#include <optional>

#include "kernels/program/tracer.h"
#include "program/tensor_program.h"
#include "tilewise/tensor_operator.h"

namespace tilewise::ir {

inline constexpr int kMaxOperations = 10'000;

struct Shape {
  int rank = 0;
  Axes axes = 0;  // Those whose extent is not 1, and those that were halved.
  ExtentArray extents{};
};

/// The dtype of an operation is the widest among its arguments of the highest priority.
struct Promotion {
  enum class Priority : std::uint8_t { none, state, zero_dimensional, array };

  DType dtype = DType::float32;
  Priority priority = Priority::none;

  void add(Promotion other);
};

/// A recorded value.
struct Expression {
  NodeId id;
  Promotion promotion{};
  bool has_cast = false;  // Whether a cast set its dtype, in place of the inputs.
  Shape shape{};

  /// What stands for an optional operand that a call omits.
  static Expression make_omitted() { return {kOmitted}; }
  bool is_omitted() const { return id == kOmitted; }
  static constexpr NodeId kOmitted = ~NodeId{0};

  DType get_dtype() const { return promotion.dtype; }
};

/// Whether `Builder::reduce` records it.
constexpr bool takes_axes(Opcode opcode) {
  return (opcode >= Opcode::reduce_sum && opcode <= Opcode::reduce_logsumexp) ||
         opcode == Opcode::count;
}

/// Its functions throw TypeError or ValueError, which name the formula, on invalid arguments.
class Builder {
 public:
  /// Starts a new formula, and keeps the memory of the last one.
  void reset(const char* name);

  const char* get_name() const { return name_; }

  /// State widens no result, unless there is no other floating input.
  Expression add_input(const char* name, DType dtype, Dims shape, bool is_state);
  Expression add_scalar(double value);
  Expression add_bool(bool value);

  /// An operation of the table that is not a reduction. Masks and numbers convert to each other.
  Expression apply(Opcode opcode, std::span<const Expression> arguments);

  Expression reduce(Opcode opcode, const Expression& value, AxisList axis_list,
                    bool keeps_dimensions);

  Expression cast(const Expression& value, DType dtype);

  /// These insert or remove an axis of extent 1. `dim` counts from the first, or from -1.
  Expression unsqueeze(const Expression& value, int dim);
  Expression squeeze(const Expression& value, int dim);

  /// `opcode` is first_half or second_half.
  Expression take_half(Opcode opcode, const Expression& value, int dim);

  /// The halves broadcast with each other, along `dim` too.
  Expression join_halves(const Expression& first, const Expression& second, int dim);

  /// Returns an expression that has no value.
  Expression add_check(const Expression& condition, const Expression& value, const char* message);

  /// What `target` holds once `source` is assigned to it. Its shape never changes.
  Expression assign(const Expression& target, const Expression& source);

  /// The dtype in which `value` is returned. Call it once all inputs have been added.
  DType get_result_dtype(const Expression& value) const;
  void add_output(const Expression& value, DType dtype);

  /// Functions are then only as accurate as a 16-bit result needs, unless an operand is wider.
  void allow_half_precision() { allows_half_precision_ = true; }

  const TensorProgram& finish();

  std::span<const double> get_scalars() const { return scalars_; }
  std::int64_t get_extent(const Shape& shape, int axis) const;

 private:
  NodeId record(const Node& node);
  Expression record(Opcode opcode, std::initializer_list<Expression> arguments);
  Expression record_literal(double value);
  NodeId convert(const Expression& value, Type type);
  Expression realign(const Expression& value, Shape shape);
  Expression reduce_axes(Opcode opcode, const Expression& value, Axes axes);
  Expression count_elements(const Expression& value, Axes axes);
  Expression index_columns(const Expression& value);
  Expression remove_axes(const Expression& value, Axes axes);

  /// Those of `shape.axes` whose extent is 1, which only a half can have.
  Axes find_unit_axes(const Shape& shape) const;
  /// The unit axes of some arguments along which others have another extent.
  Axes find_stretched_axes(std::span<const Expression> arguments) const;
  Expression drop_unit_axes(const Expression& value, Axes axes);

  void broadcast_shape(Shape& shape, const Shape& other) const;
  std::vector<std::int64_t> list_dimensions(const Shape& shape) const;
  int to_axis(int dim, int rank) const;
  void count_operation();
  bool is_wide_integer(const Expression& value) const;

  const char* name_ = "";
  std::vector<Node> nodes_;
  std::vector<double> scalars_;
  std::array<std::array<std::int64_t, kMaxRank>, kMaxArrays> input_extents_;  // By axis.
  int input_count_ = 0;
  int output_count_ = 0;
  int operation_count_ = 0;
  Promotion input_promotion_;
  bool needs_float64_ = false;
  bool has_unit_halves_ = false;
  bool allows_half_precision_ = false;
  bool has_wide_operand_ = false;  // One of float32 or float64.
};

}  // namespace tilewise::ir
