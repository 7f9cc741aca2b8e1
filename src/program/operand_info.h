// What a TensorOperator's formula is told about the value that it gets for an operand.
#pragma once

#include "program/builder.h"

namespace tilewise::ir {

class RecordedOperand final : public OperandInfo {
 public:
  /// Its errors start with `function`.
  RecordedOperand(const char* function, const char* operand_name, const Builder& builder,
                  const Expression& value);

  [[noreturn]] void reject_shape(const char* requirement, const TensorShape* other) const override;
  [[noreturn]] void reject_dtype(const char* requirement) const override;

 private:
  const char* function_;
};

}  // namespace tilewise::ir
