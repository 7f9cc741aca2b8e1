// generate_code: the text of the kernels that a call would run.
#include <nanobind/stl/string.h>

#include "engines/cpu/engine.h"
#include "engines/cpu/source.h"
#include "engines/cuda/ptx.h"
#include "program/text.h"
#include "python/bindings/bind.h"
#include "python/bindings/call.h"
#include "python/bindings/formula.h"
#include "python/bindings/traced_call.h"

namespace tilewise::python {
namespace {

std::string generate_cpu_source(const ir::Program& program) {
  return cpu::generate_source({&program, 1}, "tilewise_kernels");
}
std::string generate_cpu_source(const ir::Pass& pass) {
  return cpu::generate_source(pass, "tilewise_kernels");
}

/// Kernel is a Program or a Pass.
template <class Kernel>
std::string generate_kernel_code(const Kernel& kernel, nb::handle target) {
  const std::string target_name = to_text(target);
  if (target_name == "c++") return generate_cpu_source(kernel);
  if (target_name.starts_with("sm_")) return cuda::generate_ptx(kernel, target_name);
  detail::throw_error<ValueError>("generate_code", "target is ", nb::repr(target).c_str(),
                                  " but must be 'program', 'c++' or a GPU such as 'sm_90'");
}

std::string generate_traced_code(const TracedCall& call, nb::handle target) {
  if (to_text(target) == "program") return ir::to_text(call.get_program().program);
  std::string code;
  for (const ir::PlannedPass& planned : call.choose_plan().passes) {
    if (!code.empty()) code += '\n';
    code += generate_kernel_code(*planned.pass, target);
  }
  return code;
}

std::string generate_operator_code(const detail::Operator& op, const nb::tuple& arrays,
                                   const nb::tuple& values, nb::handle target) {
  if (!op.requires_equal_operands) {
    FormulaTrace trace(op.name);
    return generate_traced_code({trace, record_operator(trace, op, arrays, values)}, target);
  }
  const ir::Program program = Invocation(op, arrays, values, 0).trace_program();
  return to_text(target) == "program" ? ir::to_text(program)
                                      : generate_kernel_code(program, target);
}

std::string generate_formula_code(const Formula& formula, nb::handle body,
                                  const nb::tuple& arguments, const nb::dict& keywords,
                                  nb::handle target) {
  FormulaTrace trace(formula.name.c_str());
  return generate_traced_code({trace, formula.record(trace, body, arguments, keywords)}, target);
}

}  // namespace

void bind_generate_code(nb::module_& module) {
  module.def("generate_operator_code", generate_operator_code, nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("generate_formula_code", generate_formula_code, nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none());
}

}  // namespace tilewise::python
