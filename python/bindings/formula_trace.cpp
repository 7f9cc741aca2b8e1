#include "python/bindings/formula_trace.h"

#include <algorithm>

#include "call/checks.h"
#include "python/bindings/libraries.h"
#include "thread_instance.h"

namespace tilewise::python {
namespace {

std::uint64_t trace_count = 0;  // The GIL protects it.

bool is_python_number(nb::handle object) {
  return PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr());
}

bool has_method(nb::handle object, const char* name) { return nb::hasattr(object.type(), name); }

/// Whether `Array` can view it.
bool is_array(nb::handle object) {
  return numpy::owns(object) || pytorch::owns(object) ||
         (!is_python_number(object) && !object.is_none() && has_method(object, "__dlpack__"));
}

bool is_array_like(nb::handle object) {
  return is_array(object) || (!numpy::is_scalar(object) && to_value(object) == nullptr &&
                              has_method(object, "__array__"));
}

bool is_sequence(nb::handle object) {
  return PyList_CheckExact(object.ptr()) || PyTuple_CheckExact(object.ptr());
}

bool holds_arrays(nb::handle sequence) {
  return nb::len(sequence) > 0 && (to_value(sequence[0]) != nullptr || is_array(sequence[0]));
}

}  // namespace

FormulaTrace::FormulaTrace(const char* name)
    : id_(++trace_count),
      builder_(detail::ThreadInstance<ir::Builder>::get()),
      was_grad_enabled_(pytorch::is_grad_enabled()) {
  if (current_ != nullptr) {
    detail::throw_error<std::runtime_error>(name, "this cannot be called inside the formula ",
                                            current_->get_name());
  }
  builder_.reset(name);
  inputs_.reserve(kMaxArrays + 1);  // So that the views never move. The builder rejects the last.
  current_ = this;
}

FormulaTrace::~FormulaTrace() {
  if (current_ == this) current_ = nullptr;
}

FormulaTrace& FormulaTrace::require_current() {
  if (current_ != nullptr) return *current_;
  throw std::runtime_error(
      "a value of a fused function is valid only during that call; return it instead of storing "
      "it");
}

nb::object FormulaTrace::wrap_argument(const char* name, nb::handle object, bool is_state) {
  if (to_value(object) != nullptr) return nb::borrow(object);
  if (is_array(object)) return add_input(name, object, is_state);
  if (is_sequence(object) && holds_arrays(object)) return wrap_sequence(name, object, is_state);
  if (is_state) {
    Argument{get_name(), name, object}.throw_error<TypeError>(
        " is state, so it must be an array; got ", nb::inst_name(object).c_str());
  }
  if (is_python_number(object) || object.is_none()) return nb::borrow(object);
  return PyList_Check(object.ptr()) || is_array_like(object) ? add_input(name, object, false)
                                                             : nb::borrow(object);
}

ir::Expression FormulaTrace::to_expression(nb::handle object, const char* name) {
  if (const ValueObject* value = to_value(object)) {
    if (value->trace_id == id_) return value->expression;
    detail::throw_error<std::runtime_error>(get_name(),
                                            "a value of another call is no longer valid");
  }
  if (PyBool_Check(object.ptr())) return builder_.add_bool(object.ptr() == Py_True);
  if (is_python_number(object))
    return builder_.add_scalar(to_float({get_name(), "a scalar", object}));
  if (numpy::is_scalar(object)) {
    const nb::object number = object.attr("item")();
    if (is_python_number(number)) return to_expression(number);
  }
  if (is_array_like(object) || is_sequence(object)) {
    const auto is_source = [&](const Input& input) { return input.source.is(object); };
    const auto known = std::ranges::find_if(inputs_, is_source);
    return to_expression(known != inputs_.end() ? known->value
                                                : add_input("a captured array", object, false));
  }
  if (pytorch::is_symbol(object)) return add_symbol(object);
  return builder_.add_scalar(to_float({get_name(), name, object}));
}

ir::Expression FormulaTrace::add_symbol(nb::handle symbol) {
  pytorch_role_ = PytorchRole::dispatcher;
  symbols_.emplace_back(builder_.get_scalars().size(), nb::borrow(symbol));
  return builder_.add_scalar(0);
}

const ir::TensorProgram& FormulaTrace::finish(std::span<const nb::handle> results) {
  // Results may be captured arrays, and all inputs are numbered before the outputs.
  std::pmr::vector<ir::Expression> expressions(&memory_);
  expressions.reserve(results.size());
  for (const nb::handle result : results) expressions.push_back(to_expression(result));
  if (inputs_.empty())
    add_input("a scalar", nb::float_(0.0), false);  // It gives a device and a dtype.

  for (const ir::Expression& result : expressions)
    builder_.add_output(result, builder_.get_result_dtype(result));
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const ir::Expression& state = to_value(inputs_[i].value)->expression;
    if (state.id == inputs_[i].load) continue;
    builder_.add_output(state, state.get_dtype());
    assigned_inputs_.push_back(i);
  }
  current_ = nullptr;
  return builder_.finish();
}

nb::tuple FormulaTrace::list_scalars() const {
  nb::list scalars;
  for (const double value : builder_.get_scalars()) scalars.append(value);
  for (const auto& [slot, symbol] : symbols_) scalars[slot] = symbol;
  return nb::tuple(scalars);
}

/// What a formula computes under its own torch.no_grad() has no derivative.
ir::Expression FormulaTrace::apply_grad_mode(const ir::Expression& expression) {
  if (pytorch_role_ == PytorchRole::none || !was_grad_enabled_ || pytorch::is_grad_enabled())
    return expression;
  return builder_.apply(ir::Opcode::detach, std::array{expression});
}

nb::object FormulaTrace::add_input(const char* name, nb::handle source, bool is_state) {
  nb::object object =
      is_array(source) ? nb::borrow(source) : nb::module_::import_("numpy").attr("asarray")(source);
  Input& input = inputs_.emplace_back(name, source, std::move(object));
  try {
    ir::Expression expression;
    if (pytorch::owns(input.object)) {
      expression = add_tensor(input, is_state);
    } else {
      const TensorView& view = input.array.emplace(Argument{get_name(), name, input.object}).view();
      detail::check_rank(get_name(), name, view.rank());
      expression = builder_.add_input(name, view.dtype(), view.shape(), is_state);
    }
    input.load = expression.id;
    return input.value =
               make_value(id_, expression, is_state ? Mutability::state : Mutability::read_only);
  } catch (...) {
    inputs_.pop_back();  // The formula may catch the error and go on.
    throw;
  }
}

ir::Expression FormulaTrace::add_tensor(Input& input, bool is_state) {
  if (!std::exchange(has_tensors_, true) && pytorch::has_active_mode())
    pytorch_role_ = PytorchRole::dispatcher;
  if (pytorch_role_ != PytorchRole::dispatcher) {
    if (const std::optional<TensorView> view = pytorch::try_view_plain(input.object)) {
      input.array.emplace(input.object, *view);
      if (was_grad_enabled_ && pytorch::requires_grad(input.object))
        pytorch_role_ = PytorchRole::autograd;
      detail::check_rank(get_name(), input.name, view->rank());
      return builder_.add_input(input.name, view->dtype(), view->shape(), is_state);
    }
  }
  pytorch_role_ = PytorchRole::dispatcher;
  const Argument argument{get_name(), input.name, input.object};
  return builder_.add_input(input.name, pytorch::read_dtype(argument),
                            pytorch::read_shape(input.object), is_state);
}

nb::object FormulaTrace::wrap_sequence(const char* name, nb::handle sequence, bool is_state) {
  nb::list values;
  for (const nb::handle item : sequence) {
    values.append(is_array(item) ? add_input(name, item, is_state) : nb::borrow(item));
  }
  return sequence.type()(values);
}

}  // namespace tilewise::python
