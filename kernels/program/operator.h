// An operator with its C++ type erased. The call layer and the bindings see nothing else of it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "kernels/program/trace.h"
#include "tilewise/tensor_operator.h"

namespace tilewise::detail {

/// In the order of Parameter::Member's alternatives.
enum class ParameterType { float32, float64, int32, int64, boolean, optional, choice, shape };

/// One member of Params.
struct ParameterInfo {
  const char* name;
  ParameterType type;
  std::size_t offset;  // In bytes.
  Domain domain;
  bool has_default;
  Choices choices{};
};

/// A SampleCall with its type erased.
struct SampleCallInfo {
  const void* params;
  std::span<const SampleArray> arrays;
};

/// What only the Python package reads. Each is an optional member of the formula's struct.
struct PythonMetadata {
  const char* docstring = "";
  const char* signature = "";     // The order of the Python parameters, if it is not the default.
  const char* torch_module = "";  // The class of torch.nn that tilewise.torch subclasses.
  bool has_keyword_only_parameters = false;
  bool has_torch_function = false;  // tilewise.torch.my_op
  bool has_torch_module = false;    // tilewise.torch.MyOp
  bool is_float32_under_cpu_autocast = false;
  bool is_float32_under_cuda_autocast = false;
  bool is_16_bit_under_autocast = false;
};

struct Operator {
  const char* name;
  std::span<const Operand> operands;
  std::span<const ParameterInfo> parameters;
  std::size_t params_size;
  const void* default_params;

  /// Records the formula for these parameters, with a dtype for each operand.
  void (*trace)(const Operator& self, const void* params, const DType* dtypes, ir::Trace& trace);

  /// Consecutive Params that reach the variants to compile ahead of time. May be empty.
  std::span<const std::byte> samples{};

  /// Whether kernels that take float32 sums as inputs are compiled ahead of time too.
  bool has_sparse_form = false;

  /// Of the Step in its Params, if it is an optimizer's step.
  std::optional<std::size_t> step_offset{};

  /// Whether an optimizer's state must be float32.
  bool has_float32_state = false;

  /// Whether it rejects the shapes and dtypes that would otherwise broadcast and promote.
  bool requires_equal_operands = false;

  /// Whether it derives from TensorOperator. Only such an operator has the next two.
  bool is_tensor_operator = false;
  std::span<const SampleCallInfo> sample_calls{};

  /// Whether its first operand may be an integer or bool array.
  bool promotes_integers = false;

  PythonMetadata python{};

  /// The first operand that is not state, among the first `count`, or else 0. Outputs have its
  /// dtype.
  std::size_t find_main_operand(std::size_t count) const {
    for (std::size_t i = 0; i < count; ++i) {
      if (operands[i].role != Role::state) return i;
    }
    return 0;
  }
};

}  // namespace tilewise::detail
