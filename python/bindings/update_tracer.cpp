#include "python/bindings/update_tracer.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "call/checks.h"
#include "kernels/program/describe.h"
#include "program/inline_operator.h"
#include "program/step.h"

namespace tilewise::python {
namespace {

using detail::Operator;
using detail::throw_error;
using ir::Expression;

/// Its parameters are the hyperparameters that come with a Python formula.
struct PlainStep {
  struct Params {
    Step step;
  };
  static constexpr Operand operands[] = {
      {"param", Role::variable}, {"grad", Role::input}, {"out", Role::output}};

  template <class V>
  void operator()(const V& /*param*/, const V& /*grad*/, V& /*out*/) const {}
};

const Operator& get_plain_step() {
  static const Operator op = detail::describe<PlainStep>("a Python formula");
  return op;
}

detail::ParamsBuffer read_hyperparameters(const char* name, const Operator& op,
                                          const nb::dict& hyperparameters) {
  detail::ParamsBuffer params = copy_default_params(op);
  std::size_t read_count = 0;
  for (const detail::ParameterInfo& parameter : op.parameters) {
    if (const nb::handle value = PyDict_GetItemString(hyperparameters.ptr(), parameter.name)) {
      read_parameter(parameter, {name, parameter.name, value}, params.data());
      ++read_count;
    } else if (!parameter.has_default) {
      throw_error<TypeError>(name, op.name, " needs the hyperparameter ", parameter.name);
    }
  }
  if (read_count < hyperparameters.size()) {
    throw_error<TypeError>(name, op.name, " does not take all of the hyperparameters ",
                           nb::repr(hyperparameters.keys()).c_str());
  }
  return params;
}

}  // namespace

UpdateTracer::UpdateTracer(const char* name, nb::handle formula, const nb::dict& hyperparameters,
                           const nb::tuple& state_keys)
    : name_(name),
      function_(formula),
      op_(nb::isinstance<Operator>(formula) ? nb::cast<const Operator*>(formula) : nullptr),
      schema_(op_ != nullptr ? *op_ : get_plain_step()),
      params_(read_hyperparameters(name, schema_, hyperparameters)),
      operands_{{"a parameter", Role::state}},
      written_count_(1 + state_keys.size()) {
  for (const nb::handle key : state_keys)
    operands_.push_back({nb::cast<const char*>(key), Role::state});
  if (op_ != nullptr) {
    const std::size_t state_count = std::ranges::count(op_->operands, Role::state, &Operand::role);
    const bool has_input = std::ranges::count(op_->operands, Role::input, &Operand::role) > 0;
    if (op_->operands[0].role != Role::variable || state_count != state_keys.size() ||
        has_input != op_->step_offset.has_value()) {
      throw_error<TypeError>(name, op_->name, " is not an optimizer's step with ",
                             state_keys.size(), " state tensors");
    }
  }
  if (!schema_.step_offset) return;
  operands_.push_back({"a gradient", Role::input});
  operands_.push_back({"the gradients' scale", Role::input});
}

const detail::UpdateProgram& UpdateTracer::find_program(const Request& request) {
  write_signature(request);
  const auto known = programs_.find(signature_);
  if (known != programs_.end()) return known->second;
  return programs_.emplace(signature_, trace_program(request)).first->second;
}

void UpdateTracer::write_signature(const Request& request) {
  signature_.assign(
      {request.step_count, request.is_sparse, std::bit_cast<std::int64_t>(request.host_scale)});
  for (const TensorView* input : request.inputs) {
    std::int64_t shape_class = 1;  // The rank, and which extents are 1.
    for (const std::int64_t extent : input->shape()) shape_class = 2 * shape_class + (extent == 1);
    signature_.push_back(shape_class << 32 | static_cast<std::uint32_t>(input->dtype()));
    // A Python formula can compute with the extents.
    if (op_ == nullptr)
      signature_.insert(signature_.end(), input->shape().begin(), input->shape().end());
  }
}

detail::UpdateProgram UpdateTracer::trace_program(const Request& request) const {
  FormulaTrace trace(name_);
  ir::Builder& builder = trace.get_builder();
  const TensorView& parameter = *request.inputs[0];
  std::vector<Expression> inputs;
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    const auto [name, role] = operands_[i];
    const TensorView& input = *request.inputs[i];
    detail::check_rank(name_, name, input.rank());
    if (i > 0 && role == Role::state) check_state(name, input, parameter);
    const bool is_summed = request.is_sparse && i == written_count_;
    inputs.push_back(builder.add_input(
        name, is_summed ? detail::get_sum_dtype(parameter.dtype()) : input.dtype(),
        i == written_count_ ? parameter.shape() : input.shape(), role == Role::state));
  }
  if (inputs.size() == written_count_ + 2) {
    inputs[written_count_] =
        builder.apply(ir::Opcode::multiply, std::span(inputs).subspan(written_count_));
    inputs.pop_back();
  }
  if (op_ != nullptr) {
    record_operator(builder, request, inputs);
  } else {
    record_function(trace, complete_step(params_.data(), request), inputs);
  }
  return {builder.finish(), builder.get_scalars(), get_operands().first(request.inputs.size())};
}

void UpdateTracer::check_state(const char* key, const TensorView& state,
                               const TensorView& parameter) const {
  if (schema_.has_float32_state && state.dtype() != DType::float32) {
    throw_error<TypeError>(name_, key, " is ", state.dtype(), " but must be float32");
  }
  const auto is_valid_extent = [](std::int64_t extent, std::int64_t parameter_extent) {
    return extent == parameter_extent || extent == 1;
  };
  // A formula may keep fewer values than the parameter has, such as one for each row.
  if (state.rank() <= parameter.rank() &&
      std::ranges::equal(state.shape(), parameter.shape().last(state.rank()), is_valid_extent)) {
    return;
  }
  throw_error<ValueError>(name_, key, " has shape ", state.shape(),
                          " but must match its parameter, of shape ", parameter.shape());
}

void UpdateTracer::record_operator(ir::Builder& builder, const Request& request,
                                   std::span<const Expression> inputs) const {
  detail::ParamsBuffer params = params_;
  if (op_->step_offset) {
    const Step step = complete_step(params.data(), request);
    std::memcpy(params.data() + *op_->step_offset, &step, sizeof step);
  }
  Operator renamed = *op_;
  renamed.name = name_;  // For its errors.
  ir::record_operator_call(builder, renamed, params.data(), inputs);
}

void UpdateTracer::record_function(FormulaTrace& trace, const Step& step,
                                   std::span<const Expression> inputs) const {
  ir::Builder& builder = trace.get_builder();
  const DType dtype = detail::get_sum_dtype(inputs[0].get_dtype());
  nb::list arguments;
  arguments.append(step.count);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Expression input =
        i == written_count_ ? ir::scale_gradient(builder, step, inputs[i]) : inputs[i];
    arguments.append(trace.make_temporary(builder.cast(input, dtype)));
  }
  const nb::object returned = function_(*arguments);
  const nb::tuple values = PyTuple_Check(returned.ptr()) || PyList_Check(returned.ptr())
                               ? nb::tuple(returned)
                               : nb::make_tuple(returned);
  if (values.size() != written_count_ || returned.is_none()) {
    throw_error<TypeError>(name_, "the formula must return ", written_count_,
                           " values: the new parameter, and then each new state tensor");
  }

  std::vector<Expression> results;
  for (std::size_t i = 0; i < written_count_; ++i) {
    results.push_back(builder.assign(inputs[i], trace.to_expression(values[i])));
  }
  if (!trace.get_inputs().empty()) {
    throw_error<TypeError>(name_, "the formula may read no array other than its arguments");
  }
  ir::round_results(builder, step, inputs.first(written_count_), results);
  for (std::size_t i = 0; i < written_count_; ++i)
    builder.add_output(results[i], inputs[i].get_dtype());
}

Step UpdateTracer::complete_step(const std::byte* params, const Request& request) const {
  Step step = detail::get_step(schema_, params);
  step.count = request.step_count;
  step.grad_scale *= request.host_scale;
  return step;
}

}  // namespace tilewise::python
