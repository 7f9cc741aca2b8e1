#include "engines/cpu/bytecode.h"

#include <algorithm>

#include "engines/cpu/scratch.h"

namespace tilewise::cpu {
namespace {

/// Allocates registers in scratch memory, and reuses each tile once its value is dead.
class RegisterAllocator {
 public:
  explicit RegisterAllocator(std::uint16_t pack_bytes) : pack_bytes_(pack_bytes) {}

  Register allocate_uniform() { return {grow(pack_bytes_)}; }
  Register allocate_row_values() { return {grow(kRegisterBytes), 0, pack_bytes_}; }

  Register allocate_tile() {
    if (free_tiles_.empty()) return {grow(kRegisterBytes), pack_bytes_};
    const Register tile = free_tiles_.back();
    free_tiles_.pop_back();
    return tile;
  }

  void release(Register location) {
    if (location.operand < 0 && location.pack_stride != 0) free_tiles_.push_back(location);
  }

  std::uint32_t get_total_bytes() const { return total_bytes_; }

 private:
  std::uint32_t grow(std::uint32_t bytes) { return (total_bytes_ += bytes) - bytes; }

  std::uint16_t pack_bytes_;
  std::uint32_t total_bytes_ = 0;
  std::vector<Register> free_tiles_;
};

bool is_row_load(const ir::Node& node, OperandClasses classes) {
  return node.opcode == ir::Opcode::load && get_operand(node) < classes.row_input_count;
}

/// For each node, the operand whose memory serves as its register, or -1. That saves the copy of a
/// load or a store. An output may alias any input, so it is not written before the last read.
std::vector<int> assign_operand_registers(const ir::Program& program, OperandClasses classes,
                                          std::span<const ir::NodeId> last_uses) {
  const auto& nodes = program.nodes;
  const DType value_dtype =
      program.get_precision() == ir::Precision::float64 ? DType::float64 : DType::float32;
  std::vector<int> operands(nodes.size(), -1);
  std::size_t last_read = 0;
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (nodes[id].opcode != ir::Opcode::load || is_row_load(nodes[id], classes)) continue;
    const bool is_stored = nodes[last_uses[id]].opcode == ir::Opcode::store;
    const bool is_in_place = get_dtype(nodes[id]) == value_dtype && !is_stored;
    if (is_in_place) operands[id] = get_operand(nodes[id]);
    last_read = std::max<std::size_t>(last_read, is_in_place ? last_uses[id] : id);
  }
  const auto first_scratch_output = std::ssize(program.operands) - classes.scratch_output_count;
  for (const ir::Node& node : nodes) {
    if (node.opcode != ir::Opcode::store || get_dtype(node) != value_dtype) continue;
    const ir::NodeId value = node.fields[0];
    if (is_uniform(nodes[value]) || is_row_load(nodes[value], classes)) continue;
    if (value >= last_read || get_operand(node) >= first_scratch_output) {
      operands[value] = get_operand(node);
    }
  }
  return operands;
}

/// Whether it is a load or a store whose source is its destination.
bool is_redundant(const Instruction& instruction) {
  const ir::Node& node = instruction.node;
  if (node.opcode == ir::Opcode::load) return instruction.result.operand == get_operand(node);
  return node.opcode == ir::Opcode::store && instruction.arguments[0].operand == get_operand(node);
}

bool is_basic_arithmetic(const Instruction& instruction) {
  const ir::Opcode opcode = instruction.node.opcode;
  return !instruction.has_inner_operation &&
         (opcode == ir::Opcode::add || opcode == ir::Opcode::subtract ||
          opcode == ir::Opcode::multiply);
}

/// Makes `inner`, which computes the node `inner_id`, part of its only user. That saves a store and
/// a load for each pack.
Instruction merge_instructions(const Instruction& inner, ir::NodeId inner_id,
                               const Instruction& outer) {
  const bool is_second = outer.node.fields[1] == inner_id;
  return {outer.node,
          outer.result,
          {inner.arguments[0], inner.arguments[1], outer.arguments[is_second ? 0 : 1]},
          true,
          inner.node.opcode,
          is_second};
}

}  // namespace

Bytecode compile_bytecode(const ir::Program& program, Isa isa, OperandClasses classes) {
  const bool is_float64 = program.get_precision() == ir::Precision::float64;
  const std::uint16_t pack_bytes =
      is_float64 ? kFloat64LaneCount * sizeof(double) : get_lane_count(isa) * sizeof(float);
  const std::vector<ir::NodeId> last_uses = find_last_uses(program);
  const std::vector<int> operands = assign_operand_registers(program, classes, last_uses);
  RegisterAllocator allocator(pack_bytes);
  std::vector<Register> registers(program.nodes.size());
  Bytecode bytecode;
  ir::NodeId previous_id = 0;  // Of the last instruction in the body.
  for (std::size_t id = 0; id < program.nodes.size(); ++id) {
    const ir::Node& node = program.nodes[id];
    if (node.opcode == ir::Opcode::precision) continue;
    Instruction instruction{node, {}, {}};
    const std::span<const ir::NodeId> sources = get_arguments(node);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      instruction.arguments[i] = registers[sources[i]];
      // The result may reuse it, since an instruction reads each pack before writing it.
      const bool is_repeated = std::ranges::count(sources.first(i), sources[i]) > 0;
      if (last_uses[sources[i]] == id && !is_repeated) allocator.release(registers[sources[i]]);
    }
    std::vector<Instruction>* section = &bytecode.body;
    if (is_uniform(node)) {
      registers[id] = allocator.allocate_uniform();
      section = &bytecode.uniforms;
    } else if (is_row_load(node, classes)) {
      registers[id] = allocator.allocate_row_values();
      section = &bytecode.row_loads;
    } else if (operands[id] >= 0) {
      registers[id] = {.pack_stride = pack_bytes, .operand = operands[id]};
    } else if (node.type != ir::Type::none) {
      registers[id] = allocator.allocate_tile();
    }
    instruction.result = registers[id];
    if (is_redundant(instruction)) continue;
    // No instruction is between the two, so the inner one's arguments are still in their registers.
    if (!is_float64 && is_basic_arithmetic(instruction) && !section->empty() &&
        is_basic_arithmetic(section->back()) && last_uses[previous_id] == id &&
        sources[0] != sources[1]) {
      section->back() = merge_instructions(section->back(), previous_id, instruction);
    } else {
      section->push_back(instruction);
    }
    if (section == &bytecode.body) previous_id = id;
  }
  bytecode.scratch_bytes = allocator.get_total_bytes();
  bytecode.writes_float32 = program.get_precision() != ir::Precision::half;
  return bytecode;
}

std::byte* get_register_memory(std::size_t bytes) { return get_scratch<Register>(bytes); }

}  // namespace tilewise::cpu
