// The operands of a stage's kernel that are not tensors.
#pragma once

namespace tilewise::cpu {

struct OperandClasses {
  /// This many first operands are inputs with one value for each row.
  int row_input_count = 0;

  /// This many last operands are outputs that alias no input.
  int scratch_output_count = 0;
};

}  // namespace tilewise::cpu
