// One run of a Python formula: the arrays that it has met, and the Program so far.
#pragma once

#include <memory_resource>
#include <optional>

#include "python/bindings/value.h"

namespace tilewise::python {

/// From its construction until `finish`, this thread's values record into it.
class FormulaTrace {
 public:
  struct Input {
    Input(const char* input_name, nb::handle given, nb::object converted)
        : name(input_name), source(nb::borrow(given)), object(std::move(converted)) {}

    const char* name;
    nb::object source;             // What the formula was given.
    nb::object object;             // The same, or its conversion to a NumPy array.
    std::optional<Array> array{};  // Empty for a tensor that only PyTorch's dispatcher can read.
    nb::object value{};
    ir::NodeId load = 0;
  };

  /// What PyTorch must do for the call, in increasing order.
  enum class PytorchRole { none, autograd, dispatcher };

  explicit FormulaTrace(const char* name);
  ~FormulaTrace();
  FormulaTrace(const FormulaTrace&) = delete;
  FormulaTrace& operator=(const FormulaTrace&) = delete;

  /// Null outside a formula.
  static FormulaTrace* get_current() { return current_; }
  static FormulaTrace& require_current();

  const char* get_name() const { return builder_.get_name(); }
  ir::Builder& get_builder() { return builder_; }
  nb::handle get_input(std::size_t index) const { return inputs_[index].object; }
  std::span<const Input> get_inputs() const { return inputs_; }
  bool has_tensors() const { return has_tensors_; }
  PytorchRole get_pytorch_role() const { return pytorch_role_; }

  /// A value for an array, a tuple or list of values for one of arrays, or else `object` itself.
  nb::object wrap_argument(const char* name, nb::handle object, bool is_state);

  /// Of a value, a number or a captured array. An error calls it `name`.
  ir::Expression to_expression(nb::handle object, const char* name = "an operand");

  /// A scalar whose value only PyTorch's tracers know. `list_scalars` has `symbol` in its slot.
  ir::Expression add_symbol(nb::handle symbol);

  nb::object make_temporary(const ir::Expression& expression) {
    return make_value(id_, apply_grad_mode(expression), Mutability::temporary);
  }
  nb::object make_read_only(const ir::Expression& expression) {
    return make_value(id_, apply_grad_mode(expression), Mutability::read_only);
  }

  /// The Program's outputs are `results`, and then the state that was assigned.
  const ir::TensorProgram& finish(std::span<const nb::handle> results);

  /// After `finish`: the inputs that the last outputs replace.
  std::span<const std::size_t> get_assigned_inputs() const { return assigned_inputs_; }
  std::span<const double> get_scalars() const { return builder_.get_scalars(); }
  nb::tuple list_scalars() const;

 private:
  ir::Expression apply_grad_mode(const ir::Expression& expression);
  nb::object add_input(const char* name, nb::handle source, bool is_state);
  ir::Expression add_tensor(Input& input, bool is_state);
  nb::object wrap_sequence(const char* name, nb::handle sequence, bool is_state);

  static inline thread_local FormulaTrace* current_ = nullptr;

  std::uint64_t id_;
  ir::Builder& builder_;
  bool was_grad_enabled_;  // At the call.
  bool has_tensors_ = false;
  PytorchRole pytorch_role_ = PytorchRole::none;
  // On the stack, because the heap would take much of a small call's time.
  alignas(Input) std::array<std::byte, (kMaxArrays + 2) * sizeof(Input)> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<Input> inputs_{&memory_};
  std::pmr::vector<std::size_t> assigned_inputs_{&memory_};
  std::vector<std::pair<std::size_t, nb::object>> symbols_;  // By slot.
};

}  // namespace tilewise::python
