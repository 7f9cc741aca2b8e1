// _core.Program, through which tilewise.torch runs, stores and transforms a traced formula.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory_resource>

#include "program/axes.h"
#include "program/batch.h"
#include "program/residuals.h"
#include "program/sharding.h"
#include "program/text.h"
#include "python/bindings/bind.h"
#include "python/bindings/call.h"
#include "python/bindings/libraries.h"
#include "python/bindings/program_call.h"

namespace tilewise::python {
namespace {

using ir::Selection;
using ir::TensorProgram;

std::size_t count_outputs(const TensorProgram& self) {
  return self.program.operands.size() - self.input_count;
}

/// The dtype's name, and for each dimension None if its extent is 1, or else as wrap_extent gives
/// it.
nb::list list_program_operands(const TensorProgram& self) {
  nb::list operands;
  for (std::size_t i = 0; i < self.program.operands.size(); ++i) {
    const ir::ProgramOperand& operand = self.program.operands[i];
    auto extent = self.shapes.get_operand_extents(i).rbegin();
    nb::list extents;
    for (int axis = operand.rank - 1; axis >= 0; --axis) {
      extents.append(ir::has_axis(operand.axes, axis) ? wrap_extent(*extent++) : nb::none());
    }
    operands.append(nb::make_tuple(to_string(operand.dtype), nb::tuple(extents)));
  }
  return operands;
}

/// The inputs of one call. It is on the stack, because the heap would take much of a small call's
/// time.
class TensorCall {
 public:
  TensorCall(const TensorProgram& program, std::size_t tensor_count) : program_(program) {
    if (tensor_count != program.input_count || tensor_count == 0) {
      detail::throw_error<TypeError>(program.name.c_str(), "the Program takes ",
                                     program.input_count, " tensors; got ", tensor_count);
    }
    arrays_.reserve(tensor_count);  // So that they never move.
    inputs_.reserve(tensor_count);
  }

  void add_input(Array&& array) { inputs_.push_back(&arrays_.emplace_back(std::move(array))); }

  /// `out` is null, or receives the first output.
  nb::tuple run(nb::handle scalars, nb::handle engine, nb::handle out) {
    std::pmr::vector<double> values(&memory_);
    for (const nb::handle scalar : scalars)
      values.push_back(static_cast<double>(nb::float_(scalar)));
    const std::pmr::vector<Operand> operands(program_.program.operands.size(),
                                             {"an input", Role::input}, &memory_);
    std::pmr::vector<nb::object> outputs(count_outputs(program_), &memory_);
    std::pmr::vector<nb::handle> targets(outputs.size(), &memory_);
    if (out) targets.at(0) = out;
    run_program({program_, operands, values, read_engine(program_.name.c_str(), engine)}, inputs_,
                arrays_[0], targets, outputs);
    return build_tuple(outputs.size(), [&](std::size_t i) { return outputs[i]; });
  }

 private:
  const TensorProgram& program_;
  alignas(Array) std::array<std::byte, 8 << 10> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<Array> arrays_{&memory_};
  std::pmr::vector<const Array*> inputs_{&memory_};
};

nb::tuple run_on_tensors(const TensorProgram& self, const nb::tuple& tensors, nb::handle scalars,
                         nb::handle engine, nb::handle out) {
  TensorCall call(self, tensors.size());
  for (const nb::handle tensor : tensors) {
    call.add_input({{self.name.c_str(), "an input", tensor}, Array::CheckedTensor()});
  }
  return call.run(scalars, engine, out.is_none() ? nb::handle() : out);
}

nb::object try_run_on_tensors(const TensorProgram& self, const nb::tuple& tensors,
                              nb::handle scalars, nb::handle engine) {
  TensorCall call(self, tensors.size());
  if (!pytorch::owns(tensors[0]) || pytorch::is_grad_enabled() || pytorch::has_active_mode()) {
    return nb::none();
  }
  for (const nb::handle tensor : tensors) {
    const std::optional<TensorView> view = pytorch::try_view_plain(tensor);
    if (!view) return nb::none();
    call.add_input({tensor, *view});
  }
  return call.run(scalars, engine, {});
}

void check_selection(const TensorProgram& self, const Selection& selection, std::size_t size) {
  if (selection.size() == size) return;
  detail::throw_error<ValueError>(self.name.c_str(), "expected ", size, " flags; got ",
                                  selection.size());
}

nb::tuple wrap_derivative(const std::string& name, const ir::Derivative& derivative) {
  return nb::make_tuple(wrap_program(TensorProgram::intern(name, derivative.program)),
                        nb::tuple(nb::cast(derivative.has_result)));
}

/// _core.ReverseSplit.
struct NamedSplit {
  const TensorProgram* original;
  ir::ReverseSplit split;
};

nb::tuple make_backward(const NamedSplit& self, const Selection& has_cotangent,
                        bool is_differentiable) {
  check_selection(*self.original, has_cotangent, count_outputs(*self.original));
  return wrap_derivative(self.original->name + "_backward",
                         is_differentiable ? self.split.make_differentiable_backward(has_cotangent)
                                           : self.split.make_backward(has_cotangent));
}

void bind_reverse_split(nb::module_& module) {
  nb::class_<NamedSplit> type(module, "ReverseSplit");
  type.def_prop_ro("forward", [](const NamedSplit& self) {
    const auto& [original, split] = self;
    if (split.forward.operands.size() == original->program.operands.size()) {
      return wrap_program(*original);
    }
    return wrap_program(TensorProgram::intern(original->name, split.forward));
  });
  type.def_prop_ro("saved_operands",
                   [](const NamedSplit& self) { return self.split.saved_operands; });
  type.def_prop_ro("shape_inputs", [](const NamedSplit& self) { return self.split.shape_inputs; });
  type.def("make_backward", make_backward);
}

}  // namespace

nb::object wrap_program(const TensorProgram& program) {
  return nb::cast(&program, nb::rv_policy::reference);
}

nb::object wrap_extent(ir::Extent extent) {
  if (extent.is_constant()) return nb::int_(extent.apply_scale(1));
  return nb::make_tuple(extent.operand, -1 - extent.axis, int{extent.log2_scale});
}

void bind_program(nb::module_& module) {
  nb::class_<TensorProgram> type(module, "Program");
  type.def_static("parse", [](std::string_view name, std::string_view text) {
    return wrap_program(TensorProgram::intern(name, ir::parse_tensor_program(text)));
  });
  type.def_ro("name", &TensorProgram::name);
  type.def_ro("input_count", &TensorProgram::input_count);
  type.def_prop_ro("text", [](const TensorProgram& self) { return ir::to_text(self.program); });
  type.def_prop_ro("operands", list_program_operands);
  type.def_prop_ro("divided_extents", [](const TensorProgram& self) {
    const ir::ExtentList& extents = self.shapes.get_divided_extents();
    return build_tuple(extents.size(), [&](std::size_t i) { return wrap_extent(extents[i]); });
  });
  type.def_prop_ro("pass_count", [](const TensorProgram& self) {
    return self.get_plan({self.program.get_precision(), true}).passes.size();
  });
  type.def_ro("layout_models", &TensorProgram::layout_models);
  type.def("list_shardings",
           [](const TensorProgram& self) { return ir::list_shardings(self.program, self.shapes); });
  type.def("run", run_on_tensors, nb::arg(), nb::arg(), nb::arg().none() = nb::none(),
           nb::arg().none() = nb::none());
  type.def("try_run", try_run_on_tensors, nb::arg(), nb::arg(), nb::arg().none());
  type.def("differentiate_forward", [](const TensorProgram& self, const Selection& has_tangent) {
    check_selection(self, has_tangent, self.input_count);
    return wrap_derivative(self.name + "_jvp", differentiate_forward(self.program, has_tangent));
  });
  type.def("differentiate_reverse", [](const TensorProgram& self, const Selection& needs_gradient,
                                       const Selection& has_cotangent) {
    check_selection(self, needs_gradient, self.input_count);
    check_selection(self, has_cotangent, count_outputs(self));
    return wrap_derivative(self.name + "_backward",
                           differentiate_reverse(self.program, needs_gradient, has_cotangent));
  });
  bind_reverse_split(module);
  type.def("split_reverse", [](const TensorProgram& self, const Selection& needs_gradient) {
    check_selection(self, needs_gradient, self.input_count);
    return NamedSplit{&self, {self.program, needs_gradient}};
  });
  type.def("add_batch_axis", [](const TensorProgram& self, const Selection& is_batched) {
    check_selection(self, is_batched, self.input_count);
    return wrap_program(TensorProgram::intern(self.name, add_batch_axis(self.program, is_batched)));
  });
}

}  // namespace tilewise::python
