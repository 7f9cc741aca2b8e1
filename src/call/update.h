// An optimizer's step: updates of many parameters, all checked before any is written.
#pragma once

#include <memory_resource>
#include <optional>

#include "call/batch.h"
#include "call/run_program.h"

namespace tilewise::detail {

/// An optimizer's formula, traced for the dtypes and ranks of some updates. The Program's inputs
/// are the parameter, the state, any gradient and any scale. Its outputs replace the parameter and
/// the state. A sparse gradient is traced as its sums, with the parameter's shape.
class UpdateProgram {
 public:
  /// `input_operands` have Role::state for the parameter too.
  UpdateProgram(const ir::TensorProgram& tensor_program, std::span<const double> scalar_values,
                std::span<const Operand> input_operands);

  std::size_t count_written() const {
    return program.program.operands.size() - program.input_count;
  }

  const ir::TensorProgram& program;
  std::vector<double> scalars;
  std::vector<Operand> operands;  // The inputs and then the outputs.

  /// Null unless the plan is one elementwise kernel, which a Batch can run.
  const ir::PlannedPass* kernel = nullptr;
  std::vector<ir::Word> kernel_scalars;
};

/// The dtype in which a sparse gradient's rows are summed.
constexpr DType get_sum_dtype(DType parameter_dtype) {
  return parameter_dtype == DType::float64 ? DType::float64 : DType::float32;
}

struct Update {
  const UpdateProgram& traced;
  Tensors inputs;
  const TensorView* indices;    // Null if the gradient is dense.
  std::uint64_t random_stream;  // Differs between parameters.
  cuda::CallContext context;

  ProgramCall make_call() const {
    return {traced.program, traced.operands,    traced.scalars,
            context.stream, &context.workspace, random_stream};
  }
};

class GatheredUpdate;

/// Updates that may run in any order, except that those of tied parameters run one at a time.
class UpdateBatch {
 public:
  /// Checks every update, sparse indices included, and writes no operand.
  explicit UpdateBatch(std::span<const Update> updates);
  ~UpdateBatch();

  void run();

 private:
  OperatorCall bind_kernel(const Update& update);

  std::pmr::monotonic_buffer_resource memory_;  // Holds the views and the lists that calls name.
  std::optional<Batch> kernels_;
  std::vector<const Update*> planned_;  // Dense ones that are not kernels.
  std::vector<std::unique_ptr<GatheredUpdate>> gathered_;
};

}  // namespace tilewise::detail
