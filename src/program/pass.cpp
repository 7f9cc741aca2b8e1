#include "program/pass.h"

#include <algorithm>
#include <atomic>

namespace tilewise::ir {
namespace {

bool is_row_reduction(const Node& node) {
  return node.opcode == Opcode::row_sum || node.opcode == Opcode::row_max;
}

constinit std::atomic<int> pass_count = 0;

}  // namespace

Pass::Pass(const std::string& pass_name, Program pass_program, std::vector<Axes> axes_of_operands,
           Axes axes_to_reduce)
    : Operator{nullptr, {}, {}, 0, nullptr, &trace_program},
      program(std::move(pass_program)),
      operand_axes(std::move(axes_of_operands)),
      reduced_axes(axes_to_reduce),
      has_row_reductions(std::ranges::any_of(program.nodes, is_row_reduction)),
      id(pass_count++),
      name_(pass_name),
      hash_(hash_nodes(program.nodes)),
      scalar_word_count_(program.count_scalar_words()) {
  for (const ProgramOperand& operand : program.operands) {
    operands_.push_back(operand.is_written ? Operand{"out", Role::output}
                                           : Operand{"input", Role::input});
  }
  name = name_.c_str();
  operands = operands_;
  params_size = scalar_word_count_ * sizeof(Word);
}

void Pass::trace_program(const detail::Operator& self, const void* params, const DType* dtypes,
                         Trace& trace) {
  const auto& pass = static_cast<const Pass&>(self);
  std::ranges::copy(pass.program.nodes, trace.nodes);
  for (Node& node : std::span(trace.nodes, pass.program.nodes.size())) {
    if (node.opcode != Opcode::load) continue;
    node = make_load_node(get_operand(node), {dtypes[get_operand(node)]});
  }
  std::copy_n(static_cast<const Word*>(params), pass.scalar_word_count_, trace.scalars);
  trace.node_count = static_cast<int>(pass.program.nodes.size());
  trace.scalar_word_count = pass.scalar_word_count_;
  trace.unwritten_output = -1;
  trace.is_elementwise = pass.is_elementwise();
  trace.hash = pass.hash_;
}

}  // namespace tilewise::ir
