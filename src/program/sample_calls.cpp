#include "program/sample_calls.h"

#include <algorithm>

#include "program/inline_operator.h"
#include "program/residuals.h"

namespace tilewise::ir {
namespace {

void add_in_each_dtype(std::vector<TypedSampleCall>& calls, const detail::ParamsBuffer& params,
                       std::span<const SampleArray> arrays) {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    calls.push_back({params, {arrays.begin(), arrays.end()}});
    for (SampleArray& array : calls.back().arrays) array.dtype = array.dtype.value_or(dtype);
  }
}

void add_default_calls(std::vector<TypedSampleCall>& calls, const detail::Operator& op) {
  std::vector<SampleArray> arrays;
  for (const auto [name, role] : op.operands) {
    if (is_read(role)) arrays.push_back(role == Role::optional ? SampleArray() : with_gradient(1));
  }
  std::vector<detail::ParamsBuffer> samples = list_sample_params(op);
  if (op.samples.empty()) samples.resize(1);  // The first has the defaults.
  for (const detail::ParamsBuffer& params : samples) add_in_each_dtype(calls, params, arrays);
}

const TensorProgram& record_sample_call(const detail::Operator& op, const TypedSampleCall& call) {
  Builder builder;
  builder.reset(op.name);
  std::vector<Expression> inputs;
  for (const SampleArray& array : call.arrays) {
    const auto [name, role] = op.operands[inputs.size()];
    const std::vector<std::int64_t> shape(array.rank, kSampleExtent);
    inputs.push_back(array.is_given
                         ? builder.add_input(name, array.dtype.value(), shape, role == Role::state)
                         : Expression::make_omitted());
  }
  record_operator_call(builder, op, call.params.data(), inputs);
  return builder.finish();
}

void add_program(std::vector<const TensorProgram*>& programs, const TensorProgram& program) {
  programs.push_back(&program);
  if (program.check_program != nullptr) programs.push_back(program.check_program);
}

void add_sample_programs(std::vector<const TensorProgram*>& programs, const detail::Operator& op,
                         const TypedSampleCall& call) {
  const TensorProgram& original = record_sample_call(op, call);
  add_program(programs, original);

  Selection needs_gradient;
  for (const SampleArray& array : call.arrays) {
    if (array.is_given) needs_gradient.push_back(array.needs_gradient);
  }
  if (std::ranges::count(needs_gradient, true) == 0) return;
  const ReverseSplit split(original.program, needs_gradient);
  add_program(programs, TensorProgram::intern(op.name, split.forward));
  const std::size_t output_count = original.program.operands.size() - original.input_count;
  const Derivative backward = split.make_backward(Selection(output_count, true));
  if (std::ranges::count(backward.has_result, true) == 0) return;
  add_program(programs, TensorProgram::intern(op.name, backward.program));
}

}  // namespace

std::vector<TypedSampleCall> list_sample_calls(const detail::Operator& op) {
  std::vector<TypedSampleCall> calls;
  if (op.sample_calls.empty()) add_default_calls(calls, op);
  for (const detail::SampleCallInfo& call : op.sample_calls) {
    const auto* const params = static_cast<const std::byte*>(call.params);
    add_in_each_dtype(calls, {params, params + op.params_size}, call.arrays);
  }
  return calls;
}

std::vector<const TensorProgram*> list_sample_programs(const detail::Operator& op) {
  std::vector<const TensorProgram*> programs;
  for (const TypedSampleCall& call : list_sample_calls(op)) {
    try {
      add_sample_programs(programs, op, call);
    } catch (const std::invalid_argument&) {
      // A default call may not suit the formula, whose kernels are then left to the JIT.
      if (!op.sample_calls.empty()) throw;
    }
  }
  return programs;
}

}  // namespace tilewise::ir
