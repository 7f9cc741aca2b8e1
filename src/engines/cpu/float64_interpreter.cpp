// The interpreter of Programs in float64 precision, whose operands are all float64.
#include <array>
#include <cstring>

#include "engines/cpu/interpreter.h"
#include "engines/cpu/interpreter_tile.h"
#include "program/float64.h"

namespace tilewise::cpu {
namespace {

using Float64Tile = InterpreterTile<double, kFloat64LaneCount>;
using Float64Pack = std::array<double, kFloat64LaneCount>;

Float64Pack read_pack(const std::byte* address) {
  Float64Pack pack;
  std::memcpy(pack.data(), address, sizeof pack);
  return pack;
}

void fill_pack(std::byte* address, double value) {
  Float64Pack pack;
  pack.fill(value);
  std::memcpy(address, pack.data(), sizeof pack);
}

void copy_packs(const Float64Tile& tile, PackIterator destination, PackIterator source) {
  const auto copy_pack = [](std::byte* to, const std::byte* from) {
    std::memmove(to, from, sizeof(Float64Pack));
  };
  tile.for_each_pack(copy_pack, destination, source);
}

void execute_float64(const Instruction& instruction, const Float64Tile& tile) {
  const ir::Node& node = instruction.node;
  const PackIterator result = tile.iterate_register(instruction.result);
  // An absent argument is the first pack of the scratch memory, and is ignored.
  const auto iterate_argument = [&](int i) {
    return tile.iterate_register(instruction.arguments[i]);
  };
  if (node.opcode == ir::Opcode::load) {
    return copy_packs(tile, result, tile.iterate_operand(get_operand(node), sizeof(double)));
  }
  if (node.opcode == ir::Opcode::store) {
    return copy_packs(tile, tile.iterate_operand(get_operand(node), sizeof(double)),
                      iterate_argument(0));
  }
  ir::visit_float64_function(node.opcode, [&](auto function) {
    const auto compute = [&](std::byte* to, std::byte* first, std::byte* second, std::byte* third) {
      const Float64Pack a = read_pack(first), b = read_pack(second), c = read_pack(third);
      Float64Pack values;
      for (int i = 0; i < kFloat64LaneCount; ++i) values[i] = function(a[i], b[i], c[i]);
      std::memcpy(to, values.data(), sizeof values);
    };
    tile.for_each_pack(compute, result, iterate_argument(0), iterate_argument(1),
                       iterate_argument(2));
  });
}

}  // namespace

void interpret_float64(const KernelCall& call) {
  Float64Tile tile{call};
  for (const Instruction& instruction : call.bytecode->uniforms) {
    fill_pack(tile.scratch + instruction.result.offset,
              ir::get_scalar_value<double>(instruction.node, call.scalars));
  }
  tile.run(fill_pack, [&](const Instruction& instruction) { execute_float64(instruction, tile); });
}

}  // namespace tilewise::cpu
