// The builder's inputs, outputs, elementwise operations and dtypes.
#include "program/builder.h"

#include <algorithm>
#include <cmath>

#include "program/axes.h"
#include "program/dtypes.h"
#include "program/operations.h"
#include "program/value_checks.h"
#include "throw_error.h"

namespace tilewise::ir {
namespace {

using detail::throw_error;
using Priority = Promotion::Priority;

constexpr Promotion kBool{DType::boolean};

std::optional<Opcode> find_rounding(DType dtype) {
  if (dtype == DType::float16) return Opcode::round_to_float16;
  if (dtype == DType::bfloat16) return Opcode::round_to_bfloat16;
  if (dtype == DType::float32) return Opcode::round_to_float32;
  return std::nullopt;
}

bool is_wide_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

Priority get_priority(int rank) { return rank == 0 ? Priority::zero_dimensional : Priority::array; }

}  // namespace

void Promotion::add(Promotion other) {
  if (other.priority > priority) {
    *this = other;
  } else if (other.priority == priority && priority != Priority::none) {
    dtype = promote_dtypes(dtype, other.dtype);
  }
}

void Builder::reset(const char* name) {
  name_ = name;
  nodes_.assign(1, make_precision_node(Precision::single));
  scalars_.clear();
  input_count_ = output_count_ = operation_count_ = 0;
  input_promotion_ = {};
  has_unit_halves_ = false;
  needs_float64_ = allows_half_precision_ = has_wide_operand_ = false;
}

Expression Builder::add_input(const char* name, DType dtype, Dims shape, bool is_state) {
  if (input_count_ == kMaxArrays) {
    throw_error<ValueError>(name_, "a formula may read at most ", kMaxArrays, " arrays");
  }
  if (shape.size() > kMaxRank) {
    throw_error<ValueError>(name_, name, " has rank ", shape.size(), " but the limit is ",
                            kMaxRank);
  }
  if (is_state && !is_floating(dtype)) {
    throw_error<TypeError>(name_, name, " is ", dtype, " but state must be floating-point");
  }
  if (std::ranges::find(kDTypes, dtype) == std::end(kDTypes)) {
    throw_error<TypeError>(name_, name, " is ", dtype,
                           " but must be floating-point, integer or bool");
  }
  const int rank = static_cast<int>(shape.size());
  Expression input{0, {dtype}, false, {rank}};
  if (is_floating(dtype))
    input.promotion.priority = is_state ? Priority::state : get_priority(rank);
  for (int axis = 0; axis < rank; ++axis) {
    input_extents_[input_count_][axis] = shape[rank - 1 - axis];
    input.shape.extents[axis] = make_extent(input_count_, axis);
    if (shape[rank - 1 - axis] != 1) input.shape.axes |= 1 << axis;
  }
  input.id = record(make_load_node(input_count_++, {dtype, true, false, input.shape.axes, rank}));
  input_promotion_.add(input.promotion);
  has_wide_operand_ = has_wide_operand_ || is_wide_float(dtype);
  needs_float64_ = needs_float64_ || (is_state && dtype == DType::float64);
  return input;
}

Expression Builder::add_scalar(double value) {
  scalars_.push_back(value);
  return {
      record({Opcode::scalar, Type::scalar, {static_cast<std::uint32_t>(scalars_.size() - 1)}})};
}

Expression Builder::add_bool(bool value) { return {add_scalar(value ? 1 : 0).id, kBool}; }

Expression Builder::apply(Opcode opcode, std::span<const Expression> arguments) {
  if (const Axes axes = has_unit_halves_ ? find_stretched_axes(arguments) : 0; axes != 0) {
    std::vector<Expression> stretched(arguments.begin(), arguments.end());
    for (Expression& argument : stretched) argument = drop_unit_axes(argument, axes);
    return apply(opcode, stretched);
  }
  count_operation();
  if (opcode == Opcode::column_index) return index_columns(arguments[0]);
  const Signature& signature = get_operation(opcode).signature;
  Node node{opcode, signature.result};
  Expression result{0};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Expression& argument = arguments[i];
    const Type type = signature.arguments[i];
    if (type == Type::boolean && opcode != Opcode::select &&
        argument.get_dtype() != DType::boolean) {
      throw_error<TypeError>(name_, "&, | and ~ take comparisons or bool arrays; got ",
                             argument.get_dtype());
    }
    node.fields[i] = convert(argument, type);
    broadcast_shape(result.shape, argument.shape);
    if (type == Type::boolean || (opcode == Opcode::broadcast && i == 1)) continue;
    result.promotion.add(argument.promotion);
    result.has_cast = result.has_cast || argument.has_cast;
  }
  const auto is_bool = [&](std::size_t i) { return arguments[i].get_dtype() == DType::boolean; };
  if (signature.result == Type::boolean) {
    // float32 holds only the integers up to 2^24.
    if (arguments.size() == 2 && is_wide_integer(arguments[0]) && is_wide_integer(arguments[1])) {
      needs_float64_ = true;
    }
    result.promotion = kBool;
    result.has_cast = false;
  } else if ((opcode == Opcode::select && is_bool(1) && is_bool(2)) ||
             (opcode == Opcode::detach && is_bool(0))) {
    result.promotion = kBool;
  } else if (opcode == Opcode::random_uniform) {
    result.promotion = {};
    result.has_cast = false;
  }
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    if (opcode != get_stochastic_rounding(dtype)) continue;
    result.promotion = {dtype, get_priority(result.shape.rank)};
    result.has_cast = true;
  }
  result.id = record(node);
  return result;
}

Expression Builder::cast(const Expression& value, DType dtype) {
  if (dtype == DType::boolean) return {convert(value, Type::boolean), kBool, false, value.shape};
  if (!is_floating(dtype)) {
    throw_error<TypeError>(name_, "a cast must be to a floating dtype or to bool; got ", dtype);
  }
  count_operation();
  Expression result{
      convert(value, Type::number), {dtype, get_priority(value.shape.rank)}, true, value.shape};
  const Node& node = nodes_[result.id];
  const bool is_exact = value.get_dtype() == DType::boolean ||
                        (node.opcode == Opcode::load && get_dtype(node) == dtype);
  const std::optional<Opcode> rounding = find_rounding(dtype);
  if (rounding && !is_exact) result.id = record({*rounding, Type::number, {result.id}});
  needs_float64_ = needs_float64_ || dtype == DType::float64;
  return result;
}

Expression Builder::add_check(const Expression& condition, const Expression& value,
                              const char* message) {
  const Expression check = apply(Opcode::check, std::array{condition, value});
  nodes_[check.id].fields[2] = intern_message(message);
  return check;
}

DType Builder::get_result_dtype(const Expression& value) const {
  return value.has_cast || value.get_dtype() == DType::boolean ? value.get_dtype()
                                                               : input_promotion_.dtype;
}

void Builder::add_output(const Expression& value, DType dtype) {
  if (output_count_ == kMaxArrays) {
    throw_error<ValueError>(name_, "a formula may write at most ", kMaxArrays, " arrays");
  }
  has_wide_operand_ = has_wide_operand_ || is_wide_float(dtype);
  NodeId id = convert(value, Type::number);
  if (nodes_[id].opcode == find_rounding(dtype)) id = nodes_[id].fields[0];  // The store rounds.
  record(make_store_node(id, input_count_ + output_count_++,
                         {dtype, false, true, value.shape.axes, value.shape.rank}));
}

const TensorProgram& Builder::finish() {
  if (needs_float64_ || input_promotion_.dtype == DType::float64) {
    nodes_[0] = make_precision_node(Precision::float64);
  } else if (allows_half_precision_ && !has_wide_operand_) {
    nodes_[0] = make_precision_node(Precision::half);
  }
  return TensorProgram::intern(name_, nodes_);
}

NodeId Builder::record(const Node& node) {
  nodes_.push_back(node);
  return static_cast<NodeId>(nodes_.size() - 1);
}

/// For the operations of a decomposition, which do not count toward the limit.
Expression Builder::record(Opcode opcode, std::initializer_list<Expression> arguments) {
  --operation_count_;
  return apply(opcode, {arguments.begin(), arguments.size()});
}

Expression Builder::record_literal(double value) { return {record(make_literal_node(value))}; }

NodeId Builder::convert(const Expression& value, Type type) {
  const Node node = nodes_[value.id];
  if (type == Type::scalar || type == Type::exponent) {
    if (node.opcode != Opcode::scalar)
      throw_error<TypeError>(name_, "expected a number; got an array");
    return type == Type::scalar ? value.id : record({Opcode::exponent, type, node.fields});
  }
  if ((type == Type::boolean) == (node.type == Type::boolean)) return value.id;
  const NodeId zero = record_literal(0).id;
  if (type == Type::boolean) return record({Opcode::not_equal, type, {value.id, zero}});
  return record({Opcode::select, type, {value.id, record_literal(1).id, zero}});
}

void Builder::count_operation() {
  if (++operation_count_ <= kMaxOperations) return;
  throw_error<ValueError>(name_, "a formula may have at most ", kMaxOperations, " operations");
}

bool Builder::is_wide_integer(const Expression& value) const {
  const Node& node = nodes_[value.id];
  if (node.opcode != Opcode::scalar) {
    return !is_floating(value.get_dtype()) && size_of(value.get_dtype()) >= 4;
  }
  const double magnitude = std::abs(scalars_[get_slot(node)]);
  return magnitude >= 0x1p24 && magnitude <= 0x1p64;
}

}  // namespace tilewise::ir
