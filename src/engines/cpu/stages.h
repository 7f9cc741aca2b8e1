// A pass divided at its reductions into stages, each of which has one elementwise kernel.
#pragma once

#include <vector>

#include "engines/cpu/schedule.h"

namespace tilewise::cpu {

/// Where a stage reads or writes a value. A tile's columns are processed one block at a time.
enum class Storage {
  tensor,  // An operand of the pass.
  row,     // Scratch memory for one number in each row of the tile.
  tile,    // Scratch memory for the tile's elements, which a later stage reads.
  block,   // Scratch memory for the block's elements, which only this stage uses.
};

struct Variable {
  Storage storage;
  int index;
};

struct StageReduction {
  ReductionKind kind;
  Variable source;
  int result;  // A row variable for a row reduction, and otherwise an index in reduced_outputs.
};

/// Pairs a row variable with an operand of the pass, or with a block variable.
struct RowTransfer {
  int row_variable;
  int target;
};

struct Stage {
  bool is_per_row = false;  // Whether its kernel's elements are the tile's rows.
  int kernel = -1;          // An index in `programs`, or -1 if the stage only reduces.
  int depth = 0;            // How many element stages precede it.
  int input_count = 0;
  int first_scalar_word = 0;            // An index in `scalar_words`.
  std::vector<Variable> operands;       // The kernel's inputs, and then its outputs.
  std::vector<RowTransfer> expansions;  // Into block variables, before the kernel runs.
  std::vector<StageReduction> row_reductions;
  std::vector<StageReduction> axis_reductions;
};

struct ReducedOutput {
  int operand;
  bool is_max;
};

/// The properties of a call's layout on which the stages depend.
struct LayoutClass {
  OperandSet row_inputs;      // Inputs that are constant along each row.
  bool is_flattened = false;  // Whether a kernel takes all of a tile's rows as one run.

  bool operator==(const LayoutClass&) const = default;
};

/// The class of contiguous operands with long rows.
LayoutClass get_default_layout_class(const ir::Pass& pass);

/// Only the last stage writes elements of tensors, so an output may alias an input.
struct StagedPass {
  std::vector<Stage> stages;
  std::vector<ir::Program> programs;
  std::vector<OperandClasses> operand_classes;  // For each Program.
  std::vector<RowTransfer> row_loads;           // Before the first stage.
  std::vector<RowTransfer> row_stores;          // After the last stage.
  std::vector<ReducedOutput> reduced_outputs;
  std::vector<int> element_operands;  // The operands that stages access as Storage::tensor.

  /// The pass's scalar words that each kernel reads, in turn. Every kernel numbers its slots from
  /// 0, so that equal stages of different passes have one kernel.
  std::vector<int> scalar_words;

  int row_variable_count = 0;
  int tile_variable_count = 0;
  int block_variable_count = 0;
  int max_kernel_operand_count = 0;
  int max_row_reduction_count = 0;  // In one stage.
};

StagedPass split_into_stages(const ir::Pass& pass, const LayoutClass& layout_class);

/// The dtype of scratch variables.
inline DType get_value_dtype(ir::Precision precision) {
  return precision == ir::Precision::float64 ? DType::float64 : DType::float32;
}

/// The dtype in which kernels access a tensor of `dtype`. If they differ, staging converts it.
inline DType get_kernel_dtype(DType dtype, ir::Precision precision) {
  const bool is_narrow = dtype == DType::float16 || dtype == DType::bfloat16;
  return is_narrow && precision != ir::Precision::float64 ? dtype : get_value_dtype(precision);
}

/// Whether a dense kernel takes a tensor of `dtype` with no conversion.
inline bool is_dense_dtype(DType dtype, ir::Precision precision) {
  return dtype == ir::kRandomDType || get_kernel_dtype(dtype, precision) == dtype;
}

}  // namespace tilewise::cpu
