// The C++ function of an operator: its tensors, then its parameters, then optionally its outputs
// and its execution options.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "tilewise/formula.h"
#include "tilewise/tensor.h"

namespace tilewise {

// The call layer, which is compiled once for all operators.
namespace detail {

struct Operator;

/// Defined by the source that tilewise_add_operators generates.
template <class Op>
const Operator& get_operator(const char* name);

/// One tensor for each operand, in order. That of an omitted operand is null.
using Tensors = std::span<const TensorView* const>;

/// Checks the arguments, and runs an engine.
void call(const Operator& op, Tensors tensors, const void* params, ExecutionOptions options);

/// Checks the tensors that `op` reads, and allocates its output of that index.
Tensor allocate_output(const Operator& op, Tensors inputs, const void* params, std::size_t index,
                       Stream stream = nullptr);

}  // namespace detail

template <class Op,
          class Ins =
              std::make_index_sequence<std::size(Op::operands) - count_role<Op>(Role::output)>,
          class Outs = std::make_index_sequence<count_role<Op>(Role::output)>>
class Function;

template <class Op, std::size_t... In, std::size_t... Out>
class Function<Op, std::index_sequence<In...>, std::index_sequence<Out...>> {
  template <std::size_t>
  using View = const TensorView&;

  /// An optional operand may be std::nullopt.
  template <std::size_t kIndex>
  using Input = std::conditional_t<Op::operands[kIndex].role == Role::optional,
                                   const std::optional<TensorView>&, const TensorView&>;

  static constexpr bool kUpdatesVariable = Op::operands[0].role == Role::variable;
  static constexpr bool kAllocates = !kUpdatesVariable && sizeof...(Out) > 0;

 public:
  using Operator = Op;
  using Params = typename Op::Params;

  constexpr explicit Function(const char* name) : name_(name) {}

  constexpr const char* name() const { return name_; }
  const detail::Operator& get_operator() const { return detail::get_operator<Op>(name_); }

  /// Writes to `out`, and returns it: nothing, one view, or an array of them.
  auto operator()(Input<In>... in, const Params& params, View<Out>... out,
                  ExecutionOptions options = Engine::automatic) const {
    detail::call(get_operator(), std::array{get_address(in)..., &out...}, &params, options);
    return make_result(out...);
  }

  auto operator()(Input<In>... in, View<Out>... out, ExecutionOptions options = Engine::automatic)
      const requires std::is_empty_v<Params> {
    return (*this)(in..., Params{}, out..., options);
  }

  /// Returns a new Tensor for each output.
  [[nodiscard]] auto operator()(Input<In>... in, const Params& params,
                                ExecutionOptions options = Engine::automatic) const requires
      kAllocates {
    const std::array inputs{get_address(in)...};
    std::array results{
        detail::allocate_output(get_operator(), inputs, &params, Out, options.stream)...};
    detail::call(get_operator(), std::array{get_address(in)..., &results[Out].view()...}, &params,
                 options);
    return make_result(std::move(results[Out])...);
  }

  /// Updates the variable, and returns it.
  TensorView operator()(Input<In>... in, const Params& params,
                        ExecutionOptions options = Engine::automatic) const requires
      kUpdatesVariable {
    return (*this)(in..., params, *std::array{get_address(in)...}[0], options);
  }

  /// For operators with no parameters, or with defaults (which make Params non-trivial).
  [[nodiscard]] auto operator()(Input<In>... in) const
      requires(kAllocates && (std::is_empty_v<Params> || !std::is_trivial_v<Params>)) {
    return (*this)(in..., Params{});
  }

  TensorView operator()(Input<In>... in) const
      requires(kUpdatesVariable&& std::is_empty_v<Params>) {
    return (*this)(in..., Params{});
  }

 private:
  static const TensorView* get_address(const TensorView& view) { return &view; }
  static const TensorView* get_address(const std::optional<TensorView>& view) {
    return view ? &*view : nullptr;
  }

  template <class... T>
  static auto make_result(T&&... results) {
    if constexpr (sizeof...(T) == 1) {
      return (std::forward<T>(results), ...);
    } else if constexpr (sizeof...(T) > 1) {
      return std::array{std::forward<T>(results)...};
    }
  }

  const char* name_;
};

}  // namespace tilewise
