// The loops and the addressing that the float32 and float64 interpreters share. All of it is always
// inlined, since it is compiled for several instruction sets.
#pragma once

#include "engines/cpu/bytecode.h"

namespace tilewise::cpu {

/// The address of a value's current pack, and the bytes to its next pack and its next row.
struct PackIterator {
  std::byte* address;
  std::int64_t pack_stride;
  std::int64_t row_gap;
};

/// The elements that an instruction runs over: part of a long row, or several short rows.
template <class Number, int kLaneCount>
struct InterpreterTile {
  const KernelCall& call;
  std::byte* scratch = get_register_memory(call.bytecode->scratch_bytes);
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::int64_t row_count = 0;
  std::int64_t pack_count = 0;  // In each row.

  [[gnu::always_inline]] PackIterator iterate_operand(int operand, std::int64_t size) const {
    const std::int64_t row_stride = call.row_count == 1 ? 0 : call.row_strides[operand];
    return {call.data[operand] + row * row_stride + column * size, kLaneCount * size,
            row_stride - pack_count * kLaneCount * size};
  }

  [[gnu::always_inline]] PackIterator iterate_register(const Register& location) const {
    if (location.operand >= 0) return iterate_operand(location.operand, sizeof(Number));
    return {scratch + location.offset, location.pack_stride, location.row_gap};
  }

  /// Calls visit(addresses...) for each pack, with one address for each iterator.
  template <class Visit, class... Iterators>
  [[gnu::always_inline]] void for_each_pack(Visit visit, Iterators... iterators) const {
    const std::int64_t packs_per_row = pack_count;  // A local, which no store can change.
    for (std::int64_t remaining_rows = row_count;;) {
      for (std::int64_t pack = 0; pack < packs_per_row; ++pack) {
        visit(iterators.address...);
        ((iterators.address += iterators.pack_stride), ...);
      }
      if (--remaining_rows == 0) break;
      ((iterators.address += iterators.row_gap), ...);
    }
  }

  /// Runs the call's body on each tile. fill(address, number) writes a pack of equal numbers.
  template <class Fill, class Execute>
  [[gnu::always_inline]] void run(Fill fill, Execute execute) {
    constexpr std::int64_t kCapacity = kRegisterBytes / sizeof(Number);
    if (call.column_count == 0) return;
    const std::int64_t max_rows = call.row_count == 1 ? 1 : kCapacity / call.column_count;
    for (row = 0; row < call.row_count; row += row_count) {
      row_count = call.row_count - row;
      if (row_count > max_rows) row_count = max_rows > 0 ? max_rows : 1;
      for (const Instruction& instruction : call.bytecode->row_loads) load_rows(instruction, fill);
      for (column = 0; column < call.column_count; column += kCapacity) {
        const std::int64_t remaining = call.column_count - column;
        pack_count = (remaining < kCapacity ? remaining : kCapacity) / kLaneCount;
        for (const Instruction& instruction : call.bytecode->body) execute(instruction);
      }
    }
  }

  template <class Fill>
  [[gnu::always_inline]] void load_rows(const Instruction& instruction, Fill fill) const {
    const auto* values = reinterpret_cast<const Number*>(call.data[instruction.node.fields[0]]);
    for (std::int64_t i = 0; i < row_count; ++i) {
      fill(scratch + instruction.result.offset + i * instruction.result.row_gap, values[row + i]);
    }
  }
};

}  // namespace tilewise::cpu
