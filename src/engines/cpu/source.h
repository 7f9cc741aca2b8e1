// C++ source for a Program's CPU kernel. It is only the formula: kernels/cpu/ has the loop.
#pragma once

#include <bitset>
#include <span>
#include <string>

#include "engines/cpu/operand_classes.h"
#include "program/program.h"
#include "tilewise/formula.h"

namespace tilewise::cpu {

/// Leaves only the operations that kernels/simd/ has.
ir::Program decompose_for_cpu(const ir::Program& program);

/// Roughly how many vector instructions compute the node.
int estimate_cost(const ir::Node& node);

/// Whether the compiler would take more than a few seconds over them.
bool is_too_large_to_compile(std::span<const ir::Program> programs);

/// A source file that defines the KernelTable `table_name`, with C linkage and with the instruction
/// set appended: `table_name`_avx2, say. It is compiled with TILEWISE_ISA defined. Its kernels are
/// in the order of `programs`. `classes` is empty, or has an element for each Program.
std::string generate_source(std::span<const ir::Program> programs, const std::string& table_name,
                            std::span<const OperandClasses> classes = {});

using OperandSet = std::bitset<kMaxOperands>;

/// The same, with one strided kernel. The rows of `packed_operands` have no gaps.
std::string generate_strided_source(const ir::Program& program, OperandSet packed_operands,
                                    const std::string& table_name);

}  // namespace tilewise::cpu
