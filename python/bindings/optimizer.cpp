// run_optimizer_step(name, passes, scales), the one call that an optimizer's step makes.
//
// A pass is (formula, hyperparameters, state keys, updates). An update is (the parameter's index in
// the optimizer, its step counter or None, row indices or None, parameter, state..., gradient).
// `scales` has a float64 factor for the gradients on each device, or is empty. The caller
// increments the parameters' version counters.
#include <deque>

#include "call/checks.h"
#include "kernels/program/describe.h"
#include "optimizer_formulas.h"
#include "optimizers/ftrl_convert.h"
#include "optimizers/ftrl_reweight.h"
#include "python/bindings/bind.h"
#include "python/bindings/gpu.h"
#include "python/bindings/libraries.h"
#include "python/bindings/threads.h"
#include "python/bindings/update_tracer.h"
#include "tilewise/tilewise.h"

namespace tilewise::python {
namespace {

/// The tensor in which PyTorch's optimizers count a parameter's steps.
class StepCounter {
 public:
  explicit StepCounter(const Argument& argument) {
    const Array array(argument, Array::CheckedTensor());
    const TensorView& view = array.view();
    is_float64_ = view.dtype() == DType::float64;
    if (detail::is_on_gpu(view) || view.size() != 1 ||
        (!is_float64_ && view.dtype() != DType::float32)) {
      argument.throw_error<TypeError>(" must be a float32 or float64 CPU tensor of one element");
    }
    data_ = view.data();
    if (!(read() >= 0 && read() < 0x1p53))
      argument.throw_error<ValueError>(" is ", read(), " but must be from 0 to 2^53");
  }

  double read() const { return is_float64_ ? read_as<double>() : read_as<float>(); }

  void increment() const {
    const auto write = [&](auto count) { std::memcpy(data_, &count, sizeof count); };
    is_float64_ ? write(read_as<double>() + 1) : write(read_as<float>() + 1);
  }

 private:
  template <class T>
  T read_as() const {
    T count;
    std::memcpy(&count, data_, sizeof count);
    return count;
  }

  std::byte* data_;
  bool is_float64_;
};

/// Holds everything that the updates of one step point to.
class OptimizerStep {
 public:
  OptimizerStep(const char* name, const nb::list& passes, const nb::list& scales) : name_(name) {
    std::size_t tensor_count = 2 * scales.size();
    for (const nb::handle pass : passes) {
      for (const nb::handle update : pass[3]) tensor_count += nb::len(update);
    }
    // So that nothing moves.
    arrays_.reserve(tensor_count);
    views_.reserve(tensor_count);
    for (const nb::handle scale : scales) add_scale(scale);
    for (const nb::handle pass : passes) add_pass(nb::cast<nb::tuple>(pass));
    phases_.push_back(std::move(gradient_updates_));
  }

  void run() const {
    if (views_.empty()) return;
    pytorch::require_no_tracer(name_);
    run_engine(element_count_, [&] {
      std::deque<detail::UpdateBatch> batches(phases_.begin(), phases_.end());
      for (detail::UpdateBatch& batch : batches) batch.run();
    });
    for (const StepCounter& counter : counters_) counter.increment();
  }

 private:
  static constexpr std::size_t kFirstTensor = 3;  // In an update.

  void add_pass(const nb::tuple& pass) {
    UpdateTracer& tracer = tracers_.emplace_back(name_, pass[0], nb::cast<nb::dict>(pass[1]),
                                                 nb::cast<nb::tuple>(pass[2]));
    auto& updates = tracer.has_gradient() ? gradient_updates_ : phases_.emplace_back();
    for (const nb::handle update : pass[3]) {
      updates.push_back(make_update(tracer, nb::cast<nb::tuple>(update)));
    }
  }

  detail::Update make_update(UpdateTracer& tracer, const nb::tuple& update) {
    const std::size_t written_count = tracer.count_written();
    if (update.size() != kFirstTensor + written_count + tracer.has_gradient()) {
      detail::throw_error<TypeError>(name_, "an update has the wrong number of tensors");
    }
    const std::size_t first = views_.size();
    for (std::size_t i = 0; i < written_count; ++i) {
      views_.push_back(&add_array(tracer.get_operands()[i].name, update[kFirstTensor + i]));
    }
    const Array& parameter = arrays_[arrays_.size() - written_count];
    UpdateTracer::Request request{{}, !update[2].is_none(), 1, 1};
    if (tracer.has_gradient()) {
      add_gradient(update[kFirstTensor + written_count], parameter.view().dtype());
      request.host_scale = select_scale(parameter.view());
    }
    element_count_ += parameter.view().size();
    request.inputs = std::span(views_).subspan(first);
    if (!update[1].is_none()) {
      const StepCounter& counter = counters_.emplace_back(Argument{name_, "step", update[1]});
      request.step_count += static_cast<std::int64_t>(counter.read());
    }
    return {tracer.find_program(request),
            request.inputs,
            request.is_sparse ? &add_array("indices", update[2]) : nullptr,
            nb::cast<std::uint64_t>(update[0]),
            {name_, parameter.stream(), workspaces_.emplace_back(name_, parameter)}};
  }

  /// For a tensor that the optimizer has validated or created.
  const TensorView& add_array(const char* name, nb::handle tensor) {
    return arrays_.emplace_back(Argument{name_, name, tensor}, Array::CheckedTensor()).view();
  }

  void add_gradient(nb::handle tensor, DType parameter_dtype) {
    const TensorView& view =
        arrays_.emplace_back(view_gradient({name_, "a gradient", tensor})).view();
    if (view.dtype() != DType::float64 || parameter_dtype == DType::float64)
      return views_.push_back(&view);
    // It would make the formula's arithmetic float64.
    views_.push_back(&add_float32_copy("a gradient", tensor));
  }

  const TensorView& add_float32_copy(const char* name, nb::handle tensor) {
    const nb::object copy = tensor.attr("float")();
    copies_.append(copy);
    return add_array(name, copy);
  }

  void add_scale(nb::handle tensor) {
    const TensorView& scale = add_array("a scale", tensor);
    if (scale.dtype() != DType::float64 || scale.rank() != 0)
      detail::throw_error<TypeError>(name_, "a scale must be a float64 tensor of rank 0");
    scales_.push_back(&scale);
    if (detail::is_on_gpu(scale)) scales_.push_back(&add_float32_copy("a scale", tensor));
  }

  /// Returns the factor if the host can read it. Or else its tensor becomes an input.
  double select_scale(const TensorView& parameter) {
    if (scales_.empty()) return 1;
    for (const TensorView* scale : scales_) {
      if (detail::is_on_gpu(*scale) != detail::is_on_gpu(parameter)) continue;
      if (!detail::is_on_gpu(parameter)) return *reinterpret_cast<const double*>(scale->data());
      if (scale->device_id() != parameter.device_id() ||
          scale->dtype() != detail::get_sum_dtype(parameter.dtype()))
        continue;
      views_.push_back(scale);
      return 1;
    }
    detail::throw_error<ValueError>(name_, "a parameter's device has no scale");
  }

  const char* name_;
  nb::list copies_;
  std::vector<Array> arrays_;
  std::vector<const TensorView*> views_;
  std::vector<const TensorView*> scales_;
  std::vector<StepCounter> counters_;
  std::deque<UpdateTracer> tracers_;
  std::deque<LibraryWorkspace> workspaces_;
  std::vector<detail::Update> gradient_updates_;
  std::vector<std::vector<detail::Update>> phases_;  // The updates with gradients come last.
  std::int64_t element_count_ = 0;
};

nb::dict list_formulas() {
  // These run once in a while, so they are not precompiled.
  static const detail::Operator convert = detail::describe<ops::FtrlConvert>("ftrl_convert");
  static const detail::Operator reweight = detail::describe<ops::FtrlReweight>("ftrl_reweight");
  nb::dict formulas;
  const auto add = [&](const detail::Operator& op) { formulas[op.name] = wrap_operator(op); };
  add(convert);
  add(reweight);
  add(ftrl_step.get_operator());
  std::apply([&](const auto&... functions) { (add(functions.get_operator()), ...); }, optimizers);
  return formulas;
}

}  // namespace

void bind_optimizer(nb::module_& module) {
  module.attr("optimizer_formulas") = list_formulas();
  module.def("run_optimizer_step",
             [](const char* name, const nb::list& passes, const nb::list& scales) {
               OptimizerStep(name, passes, scales).run();
             });
}

}  // namespace tilewise::python
