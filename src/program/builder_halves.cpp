// The builder's halves and joins.
//
// A half of extent 1 keeps its axis in Shape::axes, so that it needs no pass of its own. The axis
// is dropped only where the value is broadcast along it, squeezed or assigned.
#include "program/axes.h"
#include "program/builder.h"
#include "throw_error.h"

namespace tilewise::ir {

Expression Builder::take_half(Opcode opcode, const Expression& value, int dim) {
  count_operation();
  const int axis = to_axis(dim, value.shape.rank);
  const std::int64_t extent = get_extent(value.shape, axis);
  if (extent != kSymbolicExtent && extent % 2 != 0) {
    detail::throw_error<ValueError>(name_, "cannot halve axis ", dim, " of shape ",
                                    Dims(list_dimensions(value.shape)), ", whose extent is odd");
  }
  has_unit_halves_ = has_unit_halves_ || extent == 2;
  Expression result = value;
  result.id =
      record({opcode, Type::number, {convert(value, Type::number)}, static_cast<Axes>(1 << axis)});
  result.shape.extents[axis] = scale_extent(value.shape.extents[axis], -1);
  return result;
}

Expression Builder::join_halves(const Expression& first, const Expression& second, int dim) {
  Expression result = apply(Opcode::join_halves, std::array{first, second});
  const int axis = to_axis(dim, result.shape.rank);
  nodes_[result.id].axes = static_cast<Axes>(1 << axis);
  Extent& extent = result.shape.extents[axis];
  extent = scale_extent(has_axis(result.shape.axes, axis) ? extent : kUnitExtent, 1);
  result.shape.axes |= 1 << axis;
  if (first.get_dtype() == DType::boolean && second.get_dtype() == DType::boolean) {
    result.promotion = first.promotion;
  }
  return result;
}

Axes Builder::find_unit_axes(const Shape& shape) const {
  Axes axes = 0;
  for (int axis = 0; has_unit_halves_ && axis < shape.rank; ++axis) {
    if (get_extent(shape, axis) == 1) axes |= 1 << axis;
  }
  return axes & shape.axes;
}

Axes Builder::find_stretched_axes(std::span<const Expression> arguments) const {
  Axes unit_axes = 0;
  Axes other_axes = 0;
  for (const Expression& argument : arguments) {
    const Axes axes = find_unit_axes(argument.shape);
    unit_axes |= axes;
    other_axes |= argument.shape.axes & ~axes;
  }
  return unit_axes & other_axes;
}

Expression Builder::drop_unit_axes(const Expression& value, Axes axes) {
  axes &= find_unit_axes(value.shape);
  if (axes == 0) return value;
  Expression result = reduce_axes(Opcode::reduce_sum, value, axes);
  result.promotion = value.promotion;
  return result;
}

}  // namespace tilewise::ir
