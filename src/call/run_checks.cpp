#include "call/run_checks.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory_resource>

#include "call/checks.h"
#include "call/plan_runner.h"
#include "program/value_checks.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

/// Runs `plan` on the inputs of `call`. Each output of `program` is a T of rank 0.
template <class T>
std::pmr::vector<T> compute_maxima(const ProgramCall& call, const ir::TensorProgram& program,
                                   const ir::Plan& plan, Tensors inputs,
                                   std::pmr::memory_resource& memory) {
  const std::vector<ir::ProgramOperand>& operands = program.program.operands;
  std::pmr::vector<T> maxima(operands.size() - inputs.size(), &memory);
  std::pmr::vector<const TensorView*> tensors(inputs.begin(), inputs.end(), &memory);
  std::pmr::vector<TensorView> outputs(&memory);
  outputs.reserve(maxima.size());  // So that they never move.
  for (T& maximum : maxima) {
    tensors.push_back(
        &outputs.emplace_back(make_view_beside(*inputs[0], &maximum, operands.back().dtype, {})));
  }
  run_plan({program, {}, call.scalars, call.options, nullptr, call.random_stream}, plan, tensors,
           Outputs::allocated);
  return maxima;
}

std::string format_element(double value, ir::Precision precision) {
  std::array<char, 32> digits{};
  char* const end = digits.data() + digits.size();
  if (value == std::floor(value) && std::abs(value) <= 0x1p64) {
    std::to_chars(digits.data(), end, value, std::chars_format::fixed);
  } else if (precision == ir::Precision::float64) {
    std::to_chars(digits.data(), end, value);
  } else {
    std::to_chars(digits.data(), end, static_cast<float>(value));
  }
  return std::isnan(value) ? "nan" : digits.data();
}

[[noreturn, gnu::cold]] void throw_failed_check(const ProgramCall& call, Tensors inputs,
                                                std::size_t index) {
  const ir::TensorProgram& program = ir::TensorProgram::intern(
      call.program.name, ir::make_diagnosis_program(call.program.program, call.program.shapes));
  const auto find_element = [&](const ir::Plan& plan) {
    return compute_maxima<double>(call, program, plan, inputs,
                                  *std::pmr::new_delete_resource())[index];
  };
  const ir::Plan& plan = choose_plan(program, inputs);
  double element = find_element(plan);
  if (std::abs(element) >= 0x1p24) {  // It may be an integer that float32 has rounded.
    const double exact = find_element(program.get_plan({ir::Precision::float64, false}));
    if (static_cast<float>(exact) == element) element = exact;
  }
  throw_error<ValueError>(program.name.c_str(),
                          ir::get_message(ir::list_checks(call.program.program)[index]), "; got ",
                          format_element(element, plan.precision));
}

}  // namespace

bool needs_value_checks(const ProgramCall& call, Tensors inputs) {
  return call.program.check_program != nullptr && !is_on_gpu(*inputs[0]) &&
         call.options.engine != Engine::ascend_sim;
}

void run_value_checks(const ProgramCall& call, Tensors inputs) {
  if (!needs_value_checks(call, inputs)) return;
  // On the stack, because the heap would take much of a small call's time.
  alignas(std::max_align_t) std::array<std::byte, 2 << 10> storage;
  std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
  const ir::TensorProgram& program = *call.program.check_program;
  const auto failures =
      compute_maxima<float>(call, program, choose_plan(program, inputs), inputs, memory);
  for (std::size_t i = 0; i < failures.size(); ++i) {
    if (failures[i] > 0) throw_failed_check(call, inputs, i);
  }
}

}  // namespace tilewise::detail
