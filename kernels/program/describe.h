// Makes an Operator of a formula's struct. Only generated source and tests include this.
#pragma once

#include <array>
#include <utility>

#include "kernels/program/operator.h"
#include "kernels/program/tracer.h"

namespace tilewise::detail {

template <class Op>
constexpr bool check_operands() {
  constexpr std::size_t kCount = std::size(Op::operands);
  constexpr std::size_t kOutputs = count_role<Op>(Role::output);
  constexpr std::size_t kVariables = count_role<Op>(Role::variable);
  constexpr bool kOutputsAreLast = [] {
    for (std::size_t i = 0; i < kCount - kOutputs; ++i) {
      if (Op::operands[i].role == Role::output) return false;
    }
    return true;
  }();
  static_assert(kCount <= kMaxArrays, "an operator may have at most 32 operands");
  static_assert(kOutputs < kCount, "an operator needs an operand that is not an output");
  static_assert(kOutputs + count_role<Op>(Role::state) > 0,
                "an operator needs an output or a state");
  static_assert(count_role<Op>(Role::optional) == 0 || std::is_base_of_v<TensorOperator, Op>,
                "an operator with an optional operand must derive from TensorOperator");
  static_assert(Op::operands[0].role != Role::optional, "the first operand cannot be optional");
  static_assert(kOutputsAreLast, "outputs must be the last operands");
  static_assert(kVariables == 0 ||
                    (kVariables == 1 && kOutputs == 1 && Op::operands[0].role == Role::variable),
                "a variable must be the first operand, and have the one output to replace it");
  return true;
}

template <class Op, class Formula, std::size_t... I>
[[gnu::flatten]] void trace_formula(const Formula& formula, const DType* dtypes, ir::Trace& trace,
                                    std::index_sequence<I...>) {
  ir::Tracer tracer(trace, ir::Tracer::Constants::slots);
  const ir::NodeId initial[] = {(is_read(Op::operands[I].role) ? tracer.record_load(I, dtypes[I])
                                                               : tracer.record_literal(0))...};
  ir::Value values[] = {ir::Value(ir::NodeRef{initial[I]})...};
  static_assert(std::is_invocable_v<const Formula&, decltype(values[I])...>,
                "a formula's operator() must be const, and take one value for each operand");
  formula(values[I]...);

  trace.unwritten_output = -1;
  const auto store = [&](int i) {
    const Role role = Op::operands[i].role;
    if (role == Role::output && values[i].id == initial[i]) trace.unwritten_output = i;
    if (is_written(role)) tracer.record_store(values[i].id, i, dtypes[i]);
  };
  (store(I), ...);
}

template <class Op>
void trace_operator(const Operator&, const void* erased_params, const DType* dtypes,
                    ir::Trace& trace) {
  const auto& params = *static_cast<const typename Op::Params*>(erased_params);
  const auto run = [&](const auto& formula) {
    trace_formula<Op>(formula, dtypes, trace, std::make_index_sequence<std::size(Op::operands)>());
  };
  if constexpr (requires { Op::choose(params, dtypes[0], run); }) {
    Op::choose(params, dtypes[0], run);
  } else if constexpr (std::is_base_of_v<TensorOperator, Op>) {
    if constexpr (requires { Op::choose(params, run); }) {
      Op::choose(params, run);
    } else if constexpr (std::is_empty_v<Op>) {
      run(Op{});
    } else {
      run(Op{{}, params});
    }
  } else {
    with_formula<Op>(params, run, 0);
  }
}

template <class Op, std::size_t I>
inline constexpr auto kMember =
    std::get<Op::parameters[I].member.index()>(Op::parameters[I].member);

/// Is a constant expression only if the member has an initializer.
template <class Op, std::size_t I>
constexpr bool read_default() {
  typename Op::Params params;
  const auto value = params.*kMember<Op, I>;
  if constexpr (std::is_same_v<decltype(value), const TensorShape>) {
    return true;
  } else {
    return value == value;
  }
}

template <class Params, class Member>
std::size_t get_member_offset(const Params& params, const Member& member) {
  return reinterpret_cast<const std::byte*>(&member) - reinterpret_cast<const std::byte*>(&params);
}

template <class Op, std::size_t I>
ParameterInfo describe_parameter(const typename Op::Params& params) {
  constexpr auto& kParameter = Op::parameters[I];
  constexpr bool kHasDefault = requires { typename std::bool_constant<read_default<Op, I>()>; };
  return {kParameter.name,
          static_cast<ParameterType>(kParameter.member.index()),
          get_member_offset(params, params.*kMember<Op, I>),
          kParameter.domain,
          kHasDefault,
          kParameter.choices};
}

template <class Op>
concept OptimizerStep = std::is_same_v<decltype(Op::Params::step), Step>;

/// The operator's own, and then those of its Step.
template <class Op, std::size_t... I>
auto describe_parameters(const typename Op::Params& params, std::index_sequence<I...>) {
  if constexpr (OptimizerStep<Op>) {
    const auto describe_member = [&](const char* name, ParameterType type, const auto& member,
                                     Domain domain) {
      return ParameterInfo{name, type, get_member_offset(params, member), domain, true};
    };
    const Step& step = params.step;  // Its default count is outside the domain, so it is required.
    return std::array{
        describe_parameter<Op, I>(params)...,
        describe_member("step", ParameterType::int64, step.count, Domain::positive),
        describe_member("seed", ParameterType::int64, step.seed, Domain::any),
        describe_member("stochastic_rounding", ParameterType::boolean, step.stochastic_rounding,
                        Domain::any),
        describe_member("maximize", ParameterType::boolean, step.maximize, Domain::any),
        describe_member("grad_scale", ParameterType::float64, step.grad_scale, Domain::any)};
  } else {
    return std::array<ParameterInfo, sizeof...(I)>{describe_parameter<Op, I>(params)...};
  }
}

template <class Op>
constexpr std::size_t count_parameters() {
  if constexpr (requires { Op::parameters; }) return std::size(Op::parameters);
  return 0;
}

template <class Op>
constexpr PythonMetadata describe_python_metadata() {
  PythonMetadata metadata;
  if constexpr (requires { Op::docstring; }) metadata.docstring = Op::docstring;
  if constexpr (requires { Op::signature; }) metadata.signature = Op::signature;
  if constexpr (requires { Op::torch_module; }) metadata.torch_module = Op::torch_module;
  metadata.has_keyword_only_parameters = requires { requires Op::kHasKeywordOnlyParameters; };
  metadata.has_torch_function = requires { requires Op::kHasTorchFunction; };
  metadata.has_torch_module = requires { requires Op::kHasTorchModule; };
  metadata.is_float32_under_cuda_autocast = requires { requires Op::kIsFloat32UnderCudaAutocast; };
  metadata.is_float32_under_cpu_autocast = requires { requires Op::kIsFloat32UnderCpuAutocast; };
  metadata.is_16_bit_under_autocast = requires { requires Op::kIs16BitUnderAutocast; };
  return metadata;
}

template <class Op>
constexpr auto describe_sample_calls() {
  constexpr std::size_t kInputCount = std::size(Op::operands) - count_role<Op>(Role::output);
  std::array<SampleCallInfo, std::size(Op::sample_calls)> calls{};
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& [params, arrays] = Op::sample_calls[i];
    calls[i] = {&params, std::span(arrays).first(kInputCount)};
  }
  return calls;
}

template <class Op>
Operator describe(const char* name) {
  using Params = typename Op::Params;
  static_assert(check_operands<Op>());
  static_assert(std::is_trivially_copyable_v<Params>, "Params must be trivially copyable");
  static const Params default_params{};
  Operator op{name, Op::operands, {}, sizeof(Params), &default_params, &trace_operator<Op>};
  op.has_sparse_form = requires { requires Op::kHasSparseForm; };
  op.has_float32_state = requires { requires Op::kHasFloat32State; };
  op.requires_equal_operands = requires { requires Op::kRequiresEqualOperands; };
  op.is_tensor_operator = std::is_base_of_v<TensorOperator, Op>;
  op.promotes_integers = requires { requires Op::kPromotesIntegers; };
  op.python = describe_python_metadata<Op>();
  static const auto parameters =
      describe_parameters<Op>(default_params, std::make_index_sequence<count_parameters<Op>()>());
  op.parameters = parameters;
  if constexpr (OptimizerStep<Op>) {
    static_assert(
        Op::operands[0].role == Role::variable && count_role<Op>(Role::input) == 1 &&
            std::end(Op::operands)[-2].role == Role::input,
        "an optimizer's operands must be a variable, any state, a gradient and the output");
    op.step_offset = get_member_offset(default_params, default_params.step);
  }
  if constexpr (requires { Op::samples; }) {
    op.samples = std::as_bytes(std::span<const Params>(Op::samples));
  }
  if constexpr (requires { Op::sample_calls; }) {
    static constexpr auto kSampleCalls = describe_sample_calls<Op>();
    op.sample_calls = kSampleCalls;
  }
  return op;
}

}  // namespace tilewise::detail
