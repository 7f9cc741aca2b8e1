// The builder's shapes: broadcasting, reductions and axes of extent 1.
#include "program/axes.h"
#include "program/builder.h"
#include "throw_error.h"

namespace tilewise::ir {

using detail::throw_error;

Expression Builder::reduce(Opcode opcode, const Expression& value, AxisList axis_list,
                           bool keeps_dimensions) {
  count_operation();
  const int rank = value.shape.rank;
  const bool keeps_first = axis_list.from_first == AxisList::kAllButFirst;
  Axes axes = 0;
  for (int i = 0; i < kMaxRank && !keeps_first; ++i) {
    // As in PyTorch, an array of rank 0 has the axes 0 and -1.
    if (has_axis(axis_list.from_first, i)) axes |= 1 << to_axis(i, std::max(rank, 1));
    if (has_axis(axis_list.from_last, i)) axes |= 1 << to_axis(-1 - i, std::max(rank, 1));
  }
  axes = axes == 0 ? get_all_axes(rank) : axes & get_all_axes(rank);
  if (keeps_first) axes >>= 1;
  if (opcode == Opcode::count) return count_elements(value, axes & value.shape.axes);
  const Expression result = reduce_axes(opcode, value, axes & value.shape.axes);
  return keeps_dimensions ? result : remove_axes(result, axes);
}

Expression Builder::unsqueeze(const Expression& value, int dim) {
  if (value.shape.rank == kMaxRank) throw_error<ValueError>(name_, "the limit is rank ", kMaxRank);
  const int new_axis = to_axis(dim, value.shape.rank + 1);
  Shape shape{value.shape.rank + 1};
  for (int axis = 0; axis < value.shape.rank; ++axis) {
    const int moved = axis < new_axis ? axis : axis + 1;
    shape.extents[moved] = value.shape.extents[axis];
    if (has_axis(value.shape.axes, axis)) shape.axes |= 1 << moved;
  }
  return realign(value, shape);
}

Expression Builder::squeeze(const Expression& value, int dim) {
  const auto axis = static_cast<Axes>(1 << to_axis(dim, value.shape.rank));
  const Expression result = drop_unit_axes(value, axis);
  return remove_axes(result, axis & ~result.shape.axes);
}

Expression Builder::assign(const Expression& target, const Expression& source) {
  if (const Axes axes = find_unit_axes(target.shape) | find_unit_axes(source.shape); axes != 0) {
    const Expression plain_target = drop_unit_axes(target, axes);
    return assign(plain_target, drop_unit_axes(source, axes));
  }
  const Expression value =
      target.get_dtype() == DType::boolean ? cast(source, DType::boolean) : source;
  Expression result = record(Opcode::broadcast, {value, target});
  if (result.shape.rank != target.shape.rank || result.shape.axes != target.shape.axes) {
    throw_error<ValueError>(name_, "cannot assign a value of shape ",
                            Dims(list_dimensions(value.shape)), " to an array of shape ",
                            Dims(list_dimensions(target.shape)));
  }
  if (value.shape.axes == target.shape.axes) result.id = value.id;
  result.promotion =
      target.promotion.priority == Promotion::Priority::none ? value.promotion : target.promotion;
  result.has_cast = value.has_cast || target.has_cast;
  return result;
}

std::int64_t Builder::get_extent(const Shape& shape, int axis) const {
  if (!has_axis(shape.axes, axis)) return 1;
  const Extent extent = shape.extents[axis];
  const std::int64_t base = extent.is_constant() ? 1 : input_extents_[extent.operand][extent.axis];
  return base == kSymbolicExtent ? base : extent.apply_scale(base);
}

Expression Builder::realign(const Expression& value, Shape shape) {
  count_operation();
  Expression result = value;
  result.shape = shape;
  if (shape.axes == value.shape.axes) return result;
  const NodeId number = convert(value, Type::number);
  result.id = record({Opcode::realign, Type::number, {number, value.shape.axes, shape.axes}});
  return result;
}

/// Keeps the rank.
Expression Builder::reduce_axes(Opcode opcode, const Expression& value, Axes axes) {
  Expression result{convert(value, Type::number), {}, value.has_cast, value.shape};
  result.promotion.add(value.promotion);
  if (opcode == Opcode::reduce_max && value.get_dtype() == DType::boolean)
    result.promotion = value.promotion;
  if (axes == 0) return result;
  bool is_empty = false;
  for (int axis = 0; axis < value.shape.rank; ++axis) {
    is_empty = is_empty || (has_axis(axes, axis) && get_extent(value.shape, axis) == 0);
  }

  if (opcode == Opcode::reduce_mean) {
    const Expression count = count_elements(result, axes);
    return record(Opcode::divide, {reduce_axes(Opcode::reduce_sum, result, axes), count});
  }
  if (opcode == Opcode::reduce_logsumexp) {
    // Any finite shift gives the same result, so it has no derivative.
    Expression shift = record_literal(0);
    if (!is_empty) {
      const Expression max =
          record(Opcode::detach, {reduce_axes(Opcode::reduce_max, result, axes)});
      shift = record(Opcode::select, {record(Opcode::isfinite, {max}), max, shift});
    }
    const Expression terms = record(Opcode::exp, {record(Opcode::subtract, {result, shift})});
    const Expression log = record(Opcode::log, {reduce_axes(Opcode::reduce_sum, terms, axes)});
    return record(Opcode::add, {log, shift});
  }
  if (opcode == Opcode::reduce_max && is_empty) {
    throw_error<ValueError>(name_, "max is over no elements of an array of shape ",
                            Dims(list_dimensions(value.shape)));
  }
  result.id = record({opcode, Type::number, {result.id}, axes});
  result.shape.axes &= ~axes;
  return result;
}

Expression Builder::count_elements(const Expression& value, Axes axes) {
  if (axes == 0) return record_literal(1);
  return {record({Opcode::count, Type::number, {convert(value, Type::number)}, axes})};
}

Expression Builder::index_columns(const Expression& value) {
  if (value.shape.rank == 0) {
    throw_error<ValueError>(name_, "column_index takes an array of rank 1 or more; got rank 0");
  }
  const NodeId like = convert(value, Type::number);
  const NodeId index = has_axis(value.shape.axes, 0)
                           ? record({Opcode::column_index, Type::number, {like}})
                           : record_literal(0).id;
  return {record({Opcode::broadcast, Type::number, {index, like}}), {}, false, value.shape};
}

/// Their extents must be 1.
Expression Builder::remove_axes(const Expression& value, Axes axes) {
  Shape shape;
  for (int axis = 0; axis < value.shape.rank; ++axis) {
    if (has_axis(axes, axis)) continue;
    if (has_axis(value.shape.axes, axis)) shape.axes |= 1 << shape.rank;
    shape.extents[shape.rank++] = value.shape.extents[axis];
  }
  --operation_count_;
  return realign(value, shape);
}

void Builder::broadcast_shape(Shape& shape, const Shape& other) const {
  for (Axes rest = shape.axes & other.axes; rest != 0; rest &= rest - 1) {
    const std::int64_t a = get_extent(shape, std::countr_zero(rest));
    const std::int64_t b = get_extent(other, std::countr_zero(rest));
    if (a == b || a == kSymbolicExtent || b == kSymbolicExtent) continue;
    throw_error<ValueError>(name_, "the shapes ", Dims(list_dimensions(shape)), " and ",
                            Dims(list_dimensions(other)), " do not broadcast");
  }
  for (Axes rest = other.axes & ~shape.axes; rest != 0; rest &= rest - 1) {
    shape.extents[std::countr_zero(rest)] = other.extents[std::countr_zero(rest)];
  }
  shape.rank = std::max(shape.rank, other.rank);
  shape.axes |= other.axes;
}

std::vector<std::int64_t> Builder::list_dimensions(const Shape& shape) const {
  std::vector<std::int64_t> dimensions;
  for (int axis = shape.rank - 1; axis >= 0; --axis) dimensions.push_back(get_extent(shape, axis));
  return dimensions;
}

int Builder::to_axis(int dim, int rank) const {
  if (dim < -rank || dim >= rank) {
    throw_error<ValueError>(name_, "axis ", dim, " is out of range for rank ", rank);
  }
  return dim < 0 ? -1 - dim : rank - 1 - dim;
}

}  // namespace tilewise::ir
