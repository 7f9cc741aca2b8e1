#include "python/bindings/traced_call.h"

#include <algorithm>

#include "call/checks.h"
#include "python/bindings/bind.h"
#include "python/bindings/call.h"
#include "python/bindings/program_call.h"

namespace tilewise::python {
namespace {

template <class T>
using PerArray = std::array<T, kMaxArrays>;

/// Results are of the library of the first input that is neither a scalar nor converted from a
/// list.
const Array& find_lead(std::span<const FormulaTrace::Input> inputs) {
  const auto get_priority = [](const FormulaTrace::Input& input) {
    return std::pair(input.source.is(input.object), input.array.value().view().rank() > 0);
  };
  return std::ranges::max_element(inputs, {}, get_priority)->array.value();
}

/// Never freed, since it would outlive Python.
nb::handle import_torch_function(const char* name) {
  return nb::getattr(nb::module_::import_("tilewise.torch._programs"), name).release();
}

}  // namespace

TracedCall::TracedCall(FormulaTrace& trace, nb::object result,
                       std::span<const Operand> result_operands)
    : trace_(trace),
      result_operands_(result_operands),
      is_sequence_(PyTuple_Check(result.ptr()) || PyList_Check(result.ptr())) {
  result_ = std::move(result);
  result_count_ = is_sequence_ ? nb::len(result_) : (result_.is_none() ? 0 : 1);
  if (result_count_ > kMaxArrays) {
    detail::throw_error<ValueError>(trace.get_name(), "a formula may write at most ", kMaxArrays,
                                    " arrays");
  }
  PerArray<nb::handle> results;
  for (std::size_t i = 0; i < result_count_; ++i) {
    results[i] = is_sequence_ ? PySequence_Fast_ITEMS(result_.ptr())[i] : result_.ptr();
    if (!PyNumber_Check(results[i].ptr())) {
      detail::throw_error<TypeError>(trace.get_name(),
                                     "a formula must return an array or a tuple of arrays; got ",
                                     nb::inst_name(results[i]).c_str());
    }
  }
  program_ = &trace.finish(std::span(results).first(result_count_));
}

const ir::Plan& TracedCall::choose_plan() const {
  PerArray<const TensorView*> views;
  const auto inputs = trace_.get_inputs();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].array) return program_->get_plan({program_->program.get_precision(), true});
    views[i] = &inputs[i].array->view();
  }
  return detail::choose_plan(*program_, std::span(views).first(inputs.size()));
}

nb::object TracedCall::run(nb::handle out, nb::handle engine) const {
  PerArray<nb::handle> target_storage;
  PerArray<nb::object> output_storage;
  const auto targets = std::span(target_storage).first(count_outputs());
  const auto outputs = std::span(output_storage).first(count_outputs());
  list_targets(out, targets);
  const Engine parsed_engine = read_engine(trace_.get_name(), engine);
  if (!needs_pytorch()) {
    run_directly(*program_, targets, parsed_engine, outputs);
  } else {
    nb::object results = try_record(targets, engine);
    if (!results) results = run_in_pytorch(targets, engine);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = results[i];
  }
  if (!out.is_none()) return nb::borrow(out);
  if (!is_sequence_) return result_count_ == 0 ? nb::none() : outputs[0];
  nb::tuple results = build_tuple(result_count_, [&](std::size_t i) { return outputs[i]; });
  if (PyList_Check(result_.ptr())) return nb::list(results);
  if (nb::hasattr(result_, "_make")) return result_.attr("_make")(results);  // A named tuple.
  return results;
}

nb::tuple TracedCall::describe() const {
  const auto assigned = trace_.get_assigned_inputs();
  return nb::make_tuple(
      wrap_program(*program_), list_inputs(), trace_.list_scalars(),
      build_tuple(assigned.size(), [&](std::size_t i) { return nb::int_(assigned[i]); }));
}

nb::tuple TracedCall::list_inputs() const {
  return build_tuple(program_->input_count,
                     [&](std::size_t i) { return nb::borrow(trace_.get_input(i)); });
}

void TracedCall::list_targets(nb::handle out, std::span<nb::handle> targets) const {
  const auto assigned = trace_.get_assigned_inputs();
  for (std::size_t i = 0; i < assigned.size(); ++i)
    targets[result_count_ + i] = trace_.get_input(assigned[i]);
  if (out.is_none()) return;
  if (!is_sequence_ && result_count_ == 1) return void(targets[0] = out);
  if (!PyTuple_Check(out.ptr()) || nb::len(out) != result_count_) {
    detail::throw_error<TypeError>(trace_.get_name(), "out must be None or a tuple of ",
                                   result_count_, " arrays");
  }
  std::copy_n(PySequence_Fast_ITEMS(out.ptr()), result_count_, targets.begin());
}

const char* TracedCall::get_result_name(std::size_t index) const {
  if (!result_operands_.empty()) return result_operands_[index].name;
  if (!is_sequence_) return "out";
  static const auto& names = *new auto([] {  // A daemon thread may use them after exit.
    PerArray<std::string> list;
    for (std::size_t i = 0; i < list.size(); ++i) list[i] = "out[" + std::to_string(i) + ']';
    return list;
  }());
  return names[index].c_str();
}

bool TracedCall::needs_pytorch() const {
  return trace_.get_pytorch_role() != FormulaTrace::PytorchRole::none || needs_transfer();
}

/// PyTorch lets a 0-dimensional CPU tensor accompany CUDA tensors.
bool TracedCall::needs_transfer() const {
  bool has_gpu_tensor = false;
  bool has_host_scalar = false;
  for (const FormulaTrace::Input& input : trace_.get_inputs()) {
    const TensorView& view = input.array.value().view();
    has_gpu_tensor = has_gpu_tensor || (detail::is_on_gpu(view) && input.array->is_pytorch());
    has_host_scalar = has_host_scalar || (!detail::is_on_gpu(view) && view.rank() == 0);
  }
  return has_gpu_tensor && has_host_scalar;
}

nb::object TracedCall::run_in_pytorch(std::span<const nb::handle> targets,
                                      nb::handle engine) const {
  static nb::handle run_call;
  if (!run_call) run_call = import_torch_function("run_call");
  const auto get_target = [&](std::size_t i) {
    return targets[i] ? nb::borrow(targets[i]) : nb::none();
  };
  return run_call(wrap_program(*program_), list_inputs(), trace_.list_scalars(),
                  build_tuple(targets.size(), get_target), engine,
                  trace_.get_pytorch_role() != FormulaTrace::PytorchRole::autograd);
}

/// The usual call in training, on plain tensors and with no target, skips most of `run_call`.
/// Returns null for any other.
nb::object TracedCall::try_record(std::span<const nb::handle> targets, nb::handle engine) const {
  const auto is_tensor = [](const FormulaTrace::Input& input) {
    return input.array.value().is_pytorch();
  };
  if (trace_.get_pytorch_role() != FormulaTrace::PytorchRole::autograd ||
      std::ranges::any_of(targets, &nb::handle::is_valid) ||
      !std::ranges::all_of(trace_.get_inputs(), is_tensor) || needs_transfer()) {
    return {};
  }
  static nb::handle find_split;
  if (!find_split) find_split = import_torch_function("find_split");
  const nb::tuple inputs = list_inputs();
  const nb::object found = find_split(wrap_program(*program_), inputs, engine);
  if (found.is_none()) return {};

  const auto& forward = nb::cast<const ir::TensorProgram&>(found[0]);
  const std::size_t output_count = forward.program.operands.size() - forward.input_count;
  const PerArray<nb::handle> no_targets;
  PerArray<nb::object> outputs;
  run_directly(forward, std::span(no_targets).first(output_count),
               read_engine(trace_.get_name(), engine), std::span(outputs).first(output_count));
  return found[1](build_tuple(output_count, [&](std::size_t i) { return outputs[i]; }),
                  trace_.list_scalars(), inputs);
}

/// `program` may have more outputs than the traced one.
void TracedCall::run_directly(const ir::TensorProgram& program, std::span<const nb::handle> targets,
                              Engine engine, std::span<nb::object> outputs) const {
  const auto inputs = trace_.get_inputs();
  const auto assigned = trace_.get_assigned_inputs();
  PerArray<const Array*> arrays;
  detail::PerOperand<Operand> operands;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    arrays[i] = &inputs[i].array.value();
    operands[i] = {inputs[i].name, Role::input};
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const char* name = "a residual";
    if (i < count_outputs()) {
      name = i < result_count_ ? get_result_name(i) : inputs[assigned[i - result_count_]].name;
    }
    operands[inputs.size() + i] = {name, Role::output};
  }
  run_program({program, std::span(operands).first(inputs.size() + targets.size()),
               trace_.get_scalars(), engine},
              std::span(arrays).first(inputs.size()), find_lead(inputs), targets, outputs);
}

}  // namespace tilewise::python
