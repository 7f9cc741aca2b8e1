// What an operator's file is made of. docs/custom-operators.md explains it. The Ascend entry points
// include this header and the built-in operators, so they are C++17 and neither throw nor allocate.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <variant>

// Without its overloads, abs of a parameter would silently be that of an int. An Ascend core has
// no such library.
#if !defined(__CCE_AICORE__) || defined(ASCENDC_CPU_DEBUG)
#include <math.h>
#endif

// Marks every function that takes a value. Inlining them reduces tracing to a few stores.
#ifndef TILEWISE_FORMULA
#define TILEWISE_FORMULA [[gnu::always_inline]] inline
#endif

namespace tilewise {

enum class Role {
  input,     // Read.
  variable,  // Read. The output replaces it, unless the caller gives another tensor.
  state,     // Updated in place. May be float32 beside 16-bit tensors.
  output,    // Written. Outputs come last.
  optional,  // An input of a TensorOperator that a call may omit.
};

/// The most arrays that a formula may read, or write.
inline constexpr int kMaxArrays = 32;

/// Of one kernel. A gradient has more operands than its formula.
inline constexpr int kMaxOperands = 2 * kMaxArrays;

/// One tensor of an operator. A formula takes one value for each, in the same order.
struct Operand {
  const char* name;
  Role role;
};

constexpr bool is_read(Role role) { return role != Role::output; }
constexpr bool is_written(Role role) { return role == Role::state || role == Role::output; }

template <class Op>
constexpr std::size_t count_role(Role role) {
  std::size_t count = 0;
  for (const Operand& operand : Op::operands) count += operand.role == role ? 1 : 0;
  return count;
}

/// The values that a parameter may take. All but `any` exclude NaN and the infinities.
enum class Domain {
  any,
  finite,
  non_negative,
  positive,
  fraction,       // 0 <= x < 1
  unit_interval,  // 0 <= x <= 1
};

class TensorShape;

/// The values of a std::string_view parameter.
using Choices = std::array<std::string_view, 4>;

template <class Params>
struct Parameter {
  using Member =
      std::variant<float Params::*, double Params::*, std::int32_t Params::*,
                   std::int64_t Params::*, bool Params::*, std::optional<double> Params::*,
                   std::string_view Params::*, TensorShape Params::*>;

  const char* name;
  Member member;
  Domain domain = Domain::finite;
  Choices choices{};
};

struct NoParams {};

/// A Params with the member `Step step` makes its operator an optimizer's step. The formula then
/// sees its last input, the gradient, already scaled, and its 16-bit results are rounded
/// stochastically. `parameters` does not list this member.
struct Step {
  std::int64_t count;     // From 1. Python names it `step`.
  std::int64_t seed = 0;  // With `count` and each element's index, it determines the random bits.
  bool stochastic_rounding = true;
  bool maximize = false;  // Negates the gradient.
  double grad_scale = 1;  // Multiplies the gradient.
};

/// Calls run(formula) with the formula that suits the parameters. Pass 0 last.
template <class Op, class Run>
TILEWISE_FORMULA auto with_formula(const typename Op::Params& params, Run run, int /*preferred*/)
    -> decltype(Op::choose(params, run)) {
  Op::choose(params, run);
}

template <class Op, class Run>
TILEWISE_FORMULA void with_formula([[maybe_unused]] const typename Op::Params& params, Run run,
                                   long) {
  if constexpr (std::is_empty_v<Op>) {
    run(Op{});
  } else {
    run(Op{params});
  }
}

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kNaN = __builtin_nanf("");

}  // namespace tilewise
