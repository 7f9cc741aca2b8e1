// The calls of a tensor operator whose kernels are compiled ahead of time.
#pragma once

#include "program/parameters.h"
#include "program/tensor_program.h"

namespace tilewise::ir {

/// A SampleCall in one dtype, so each of its arrays has a dtype.
struct TypedSampleCall {
  detail::ParamsBuffer params;
  std::vector<SampleArray> arrays;
};

/// The operator's `sample_calls`, in float32, bfloat16 and float16. Without them, each of its
/// `samples` or else its default parameters, with required operands of rank 1 that need gradients.
std::vector<TypedSampleCall> list_sample_calls(const detail::Operator& op);

/// Every Program that those calls run, with eager autograd and without it. Throws if the formula
/// rejects one of the operator's `sample_calls`.
std::vector<const TensorProgram*> list_sample_programs(const detail::Operator& op);

}  // namespace tilewise::ir
