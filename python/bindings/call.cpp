#include "python/bindings/call.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "call/checks.h"
#include "program/parameters.h"
#include "program/trace_operator.h"
#include "python/bindings/gpu.h"
#include "python/bindings/threads.h"

namespace tilewise::python {
namespace {

constexpr Engine kEngines[] = {Engine::cpu, Engine::cuda, Engine::ascend_sim};

/// Each overload returns the argument as the type of its last parameter.
template <class T>
T convert_argument(const detail::ParameterInfo&, const Argument& argument, T) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(to_integer(argument, Limits::min(), Limits::max()));
  } else {
    return static_cast<T>(to_float(argument));
  }
}

std::optional<double> convert_argument(const detail::ParameterInfo&, const Argument& argument,
                                       std::optional<double>) {
  return argument.object.is_none() ? std::nullopt : std::optional(to_float(argument));
}

std::string_view convert_argument(const detail::ParameterInfo& parameter, const Argument& argument,
                                  std::string_view) {
  std::string_view text;
  const auto& choices = parameter.choices;
  if (!nb::try_cast(argument.object, text) || text.empty() ||
      std::ranges::count(choices, text) == 0) {
    argument.throw_error<ValueError>(" is ", nb::repr(argument.object).c_str(), " but must be ",
                                     describe_valid_values(parameter));
  }
  return *std::ranges::find(choices, text);  // It outlives the argument.
}

TensorShape convert_argument(const detail::ParameterInfo&, const Argument& argument,
                             const TensorShape&) {
  const auto read_extent = [&](nb::handle extent) {
    return to_integer({argument.function, argument.name, extent}, 0, kMaxElements);
  };
  if (!PyTuple_Check(argument.object.ptr()) && !PyList_Check(argument.object.ptr())) {
    return {read_extent(argument.object)};
  }
  detail::check_rank(argument.function, argument.name, static_cast<int>(nb::len(argument.object)));
  TensorShape shape;
  for (const nb::handle extent : argument.object) shape.append(read_extent(extent));
  return shape;
}

}  // namespace

nb::tuple list_engine_names(bool available_only) {
  nb::list names;
  for (const Engine engine : kEngines) {
    if (!available_only || is_available(engine)) names.append(to_string(engine));
  }
  return nb::tuple(names);
}

Engine read_engine(const char* function, nb::handle name) {
  if (name.is_none()) return Engine::automatic;
  for (const Engine engine : kEngines) {
    if (name.equal(nb::cast(to_string(engine)))) return engine;
  }
  detail::throw_error<ValueError>(function, "engine is ", nb::repr(name).c_str(),
                                  " but must be None or one of ",
                                  nb::repr(list_engine_names(false)).c_str());
}

void read_parameter(const detail::ParameterInfo& parameter, const Argument& argument,
                    void* params) {
  visit_parameter_type(parameter.type, [&](const auto& type) {
    set_parameter(parameter, params, convert_argument(parameter, argument, type));
  });
}

Params::Params(const detail::Operator& op, const nb::tuple& values, std::size_t first) {
  if (op.params_size > bytes_.size()) {
    detail::throw_error<ValueError>(op.name, "Params has ", op.params_size,
                                    " bytes but the limit is ", bytes_.size());
  }
  std::memcpy(bytes_.data(), op.default_params, op.params_size);
  for (const detail::ParameterInfo& parameter : op.parameters) {
    read_parameter(parameter, {op.name, parameter.name, values[first++]}, bytes_.data());
  }
}

nb::object Invocation::run(nb::handle out, Engine engine) {
  if (!out.is_none()) {
    add_outputs(out);
  } else if (op_.operands[0].role == Role::variable) {
    views_[inputs_] = views_[0];
    out = arrays_[0].object();
  } else if (outputs() > 0) {
    return is_on_gpu() ? run_into_allocated_on_gpu(engine) : run_into_allocated(engine);
  }
  launch(detail::Outputs::given, engine);
  return nb::borrow(out);
}

nb::object Invocation::run_sparse(nb::handle indices, Engine engine) {
  const Array rows({op_.name, "indices", indices});
  CallStreams streams(op_.name, arrays_[0]);
  for (const Array& array : arrays_) streams.add(array);
  streams.add(rows);
  LibraryWorkspace workspace(op_.name, arrays_[0]);
  views_[inputs_] = views_[0];
  const detail::Call call{
      views(inputs_ + 1), params_.data(), {engine, streams.get_stream()}, &rows.view(), &workspace};
  run_engine(views_[inputs_ - 1]->size(), [&] { detail::call_sparse(op_, call); });
  streams.finish();
  mark_written(detail::Outputs::given);
  return nb::borrow(arrays_[0].object());
}

ir::Program Invocation::trace_program() const {
  detail::check_parameters(op_, params_.data());
  detail::check_tensors(op_, views(inputs_), detail::Rows::dense);
  detail::PerOperand<DType> dtypes = detail::get_dtypes(views(inputs_));
  const DType output_dtype = dtypes[op_.find_main_operand(inputs_)];
  std::fill(dtypes.begin() + inputs_, dtypes.end(), output_dtype);
  return make_program(ir::trace_operator(op_, params_.data(), dtypes.data()));
}

void Invocation::require_no_tracer() const {
  if (std::ranges::any_of(arrays_, &Array::is_pytorch)) pytorch::require_no_tracer(op_.name);
}

void Invocation::add_outputs(nb::handle out) {
  if (outputs() == 1) return add(out);
  if (!PyTuple_Check(out.ptr()) || nb::len(out) != outputs()) {
    detail::throw_error<TypeError>(op_.name, "out must be None or a tuple of ", outputs(),
                                   " arrays");
  }
  for (const nb::handle array : out) add(array);
}

nb::object Invocation::run_into_allocated(Engine engine) {
  std::vector<Tensor> results;
  results.reserve(outputs());
  for (std::size_t i = 0; i < outputs(); ++i) {
    views_[inputs_ + i] =
        &results.emplace_back(detail::allocate_output(op_, views(inputs_), params_.data(), i))
             .view();
  }
  launch(detail::Outputs::allocated, engine);
  return make_result(outputs(),
                     [&](std::size_t i) { return arrays_[0].adopt(std::move(results[i])); });
}

nb::object Invocation::run_into_allocated_on_gpu(Engine engine) {
  const std::size_t model = detail::find_output_model(op_, views(inputs_));
  const bool keep_order = model < inputs_;
  const Array& like = arrays_[keep_order ? model : op_.find_main_operand(inputs_)];
  nb::object out = make_result(
      outputs(), [&](std::size_t) { return arrays_[0].allocate_like(like, keep_order); });
  add_outputs(out);
  launch(detail::Outputs::allocated, engine);
  return out;
}

void Invocation::launch(detail::Outputs outputs, Engine engine) const {
  CallStreams streams(op_.name, arrays_[0]);
  for (const Array& array : arrays_) streams.add(array);
  const ExecutionOptions options{engine, streams.get_stream()};
  run_engine(views_[0]->size(),
             [&] { detail::call(op_, views(op_.operands.size()), params_.data(), options); });
  streams.finish();
  mark_written(outputs);
}

void Invocation::mark_written(detail::Outputs outputs) const {
  detail::PerOperand<const Array*> written;
  std::size_t count = 0;
  for (std::size_t i = 0; i < (outputs == detail::Outputs::allocated ? inputs_ : arrays_.size());
       ++i) {
    const Role role = op_.operands[i].role;
    const bool is_replaced = role == Role::variable && arrays_.size() == inputs_;
    if (is_written(role) || is_replaced) written[count++] = &arrays_[i];
  }
  Array::mark_written(std::span(written).first(count));
}

}  // namespace tilewise::python
