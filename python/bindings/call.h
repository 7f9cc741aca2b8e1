// A call from Python to an operator whose operands must be equal, which needs no tensor Program.
#pragma once

#include <memory_resource>
#include <vector>

#include "call/call.h"
#include "call/layout.h"
#include "program/program.h"
#include "python/bindings/array.h"

namespace tilewise::python {

/// Every engine's name, or only those of the engines that can run here.
nb::tuple list_engine_names(bool available_only);
Engine read_engine(const char* function, nb::handle name);

/// A tuple of make(0), make(1) and so on.
template <class Make>
nb::tuple build_tuple(std::size_t count, Make make) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(count)));
  if (!tuple) throw nb::python_error();
  for (std::size_t i = 0; i < count; ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::object(make(i)).release().ptr());
  }
  return tuple;
}

/// make(0) if there is one result, or else a tuple of them.
template <class Make>
nb::object make_result(std::size_t count, Make make) {
  if (count == 1) return make(0);
  return build_tuple(count, make);
}

/// Converts the argument, and writes it to that member of `params`.
void read_parameter(const detail::ParameterInfo& parameter, const Argument& argument, void* params);

/// A Params struct, from values[first] on in the order of Op::parameters.
class Params {
 public:
  Params(const detail::Operator& op, const nb::tuple& values, std::size_t first);

  const void* data() const { return bytes_.data(); }

 private:
  alignas(std::max_align_t) std::array<std::byte, 512> bytes_;
};

class Invocation {
 public:
  /// `arrays` begin with one for each operand that is read. `options` go to their constructor.
  template <class... Options>
  Invocation(const detail::Operator& op, const nb::tuple& arrays, const nb::tuple& values,
             std::size_t first_value, Options... options)
      : op_(op), params_(op, values, first_value) {
    arrays_.reserve(op_.operands.size());  // So that the views never move.
    for (const Operand& operand : op_.operands) {
      if (is_read(operand.role)) add(arrays[arrays_.size()], options...);
    }
    inputs_ = arrays_.size();
    if constexpr (sizeof...(Options) == 0) require_no_tracer();
  }

  bool is_on_gpu() const { return views_[0]->device() == Device::cuda; }

  /// `out` is None, an array or a tuple of several. The result is too.
  nb::object run(nb::handle out, Engine engine);

  nb::object run_sparse(nb::handle indices, Engine engine);

  /// Checks the arguments, and returns the Program that `run` would execute.
  ir::Program trace_program() const;

 private:
  template <class... Options>
  void add(nb::handle object, Options... options) {
    const std::size_t i = arrays_.size();
    views_[i] =
        &arrays_.emplace_back(Argument{op_.name, op_.operands[i].name, object}, options...).view();
  }

  std::size_t outputs() const { return op_.operands.size() - inputs_; }
  detail::Tensors views(std::size_t count) const { return std::span(views_).first(count); }

  void require_no_tracer() const;
  void add_outputs(nb::handle out);
  nb::object run_into_allocated(Engine engine);
  nb::object run_into_allocated_on_gpu(Engine engine);
  void launch(detail::Outputs outputs, Engine engine) const;
  void mark_written(detail::Outputs outputs) const;

  const detail::Operator& op_;
  Params params_;
  // On the stack, because the heap would take a twentieth of a small call's time.
  alignas(Array) std::array<std::byte, kMaxOperands * sizeof(Array)> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<Array> arrays_{&memory_};
  detail::PerOperand<const TensorView*> views_;
  std::size_t inputs_ = 0;
};

}  // namespace tilewise::python
