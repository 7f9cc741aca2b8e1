// The call layer's entry points beyond those of tilewise/function.h, and what it gives an engine.
#pragma once

#include <array>
#include <vector>

#include "kernels/program/operator.h"
#include "tilewise/function.h"

namespace tilewise::cuda {
class Workspace;
}

namespace tilewise::detail {

template <class T>
using PerOperand = std::array<T, kMaxOperands>;

/// Whether the outputs were allocated for this call.
enum class Outputs { given, allocated };

struct Call {
  Tensors tensors;
  const void* params;
  ExecutionOptions options = Engine::automatic;
  const TensorView* indices = nullptr;   // Makes it a sparse call.
  cuda::Workspace* workspace = nullptr;  // For a call on a GPU. Null is the default one.

  /// The operand of a sparse call that has a row for each index, and is summed over repeated rows
  /// in float32. It is not the first. Every other operand has the rows that the indices name.
  std::size_t summed_operand = 0;
};

/// One of several calls that an engine takes at once.
struct OperatorCall : Call {
  const Operator* op;
};

/// Checks and runs a sparse call of an operator whose last input is the summed operand.
void call_sparse(const Operator& op, Call call);

/// Checks the tensors that `op` reads, and returns the one whose order of dimensions an allocated
/// output keeps, or inputs.size() for row-major order.
std::size_t find_output_model(const Operator& op, Tensors inputs);

/// apply_ftrl, under the name of its sparse form.
const Operator& get_sparse_ftrl_operator();

/// A view of other memory on `model`'s device.
inline TensorView make_view_beside(const TensorView& model, void* data, DType dtype, Dims shape,
                                   Dims strides = {}) {
  return {data, dtype, shape, strides, model.device(), model.device_id()};
}

inline PerOperand<DType> get_dtypes(Tensors tensors) {
  PerOperand<DType> dtypes{};
  for (std::size_t i = 0; i < tensors.size(); ++i) dtypes[i] = tensors[i]->dtype();
  return dtypes;
}

}  // namespace tilewise::detail
