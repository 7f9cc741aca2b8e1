// Checking and running a tensor Program.
#pragma once

#include "call/call.h"
#include "program/tensor_program.h"

namespace tilewise::detail {

struct ProgramCall {
  const ir::TensorProgram& program;
  std::span<const Operand> operands;  // What errors call the inputs and the outputs.
  std::span<const double> scalars;
  ExecutionOptions options = Engine::automatic;
  cuda::Workspace* workspace = nullptr;  // For a call on a GPU. Null is the default one.
  std::uint64_t random_stream = 0;       // With a seed, it determines the random numbers.

  /// If the tensors are copies of some rows of tables, the indices of those rows. Random numbers
  /// are then those of the tables' elements. It needs `workspace`.
  const TensorView* gathered_rows = nullptr;
  std::int64_t table_row_count = 0;
};

/// Throws unless the inputs have the Program's dtypes, have extents that agree, and are on one
/// device.
void check_program_inputs(const ProgramCall& call, Tensors inputs);

/// The dtype, shape, device and dense strides of an output to allocate. Its data is null.
TensorView describe_output(const ir::TensorProgram& program, Tensors inputs, std::size_t index);

/// The passes that run for inputs of these shapes.
const ir::Plan& choose_plan(const ir::TensorProgram& program, Tensors inputs,
                            bool stores_random_numbers = false);

/// `tensors` are the inputs, which must have been checked, and then the outputs. Those that are
/// given are checked here, and may be the same views as inputs.
void run_program(const ProgramCall& call, Tensors tensors, Outputs outputs);

/// For a Program whose outputs replace its first inputs. Everything must have been checked.
void run_in_place(const ProgramCall& call, Tensors inputs);

}  // namespace tilewise::detail
