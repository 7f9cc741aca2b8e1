#include "program/operand_info.h"

#include "throw_error.h"

namespace tilewise::ir {
namespace {

std::string format_shape(const TensorShape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent == kSymbolicExtent ? "?" : std::to_string(extent);
  }
  return text + ']';
}

}  // namespace

RecordedOperand::RecordedOperand(const char* function, const char* operand_name,
                                 const Builder& builder, const Expression& value)
    : function_(function) {
  name = operand_name;
  is_given = !value.is_omitted();
  dtype = value.get_dtype();
  for (int axis = value.shape.rank - 1; axis >= 0; --axis) {
    shape.append(builder.get_extent(value.shape, axis));
  }
}

void RecordedOperand::reject_shape(const char* requirement, const TensorShape* other) const {
  detail::throw_error<ValueError>(function_, name, " has shape ", format_shape(shape), " but must ",
                                  requirement, other != nullptr ? ' ' + format_shape(*other) : "");
}

void RecordedOperand::reject_dtype(const char* requirement) const {
  detail::throw_error<TypeError>(function_, name, " is ", dtype, " but must ", requirement);
}

}  // namespace tilewise::ir
