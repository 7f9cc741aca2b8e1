// The arithmetic of vector instructions, on consecutive lanes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewise/runtime.h"
#include "tilewise/sim/element_types.h"
#include "tilewise/sim/operations.h"

namespace tilewise::sim {

using detail::Op;

constexpr bool reads_destination(Op op) { return op >= Op::mul_add_dst && op <= Op::mul_add_relu; }

/// The arguments of a kernel that are not tensors.
struct KernelArguments {
  float value;         // The scalar operand of a float instruction, or a Cast's scale.
  std::uint64_t bits;  // The scalar operand's bit pattern.
  std::uint8_t mode;
  bool saturate;
  ElementType from;
  ElementType to;
  std::int64_t first_lane = 0;
  int bit_offset = 0;  // Of the first lane, in an operand narrower than a byte.
};

/// Computes `count` consecutive lanes. `operands` holds the sources, then Select's selector, then
/// the destination.
using Kernel = void (*)(const KernelArguments& arguments, std::byte* const* operands,
                        std::int64_t count);

/// Selects a kernel.
struct KernelSignature {
  Op op;
  int source_count;
  ElementType from;
  ElementType to;
};

/// Arithmetic on half and float, and their Casts to nearest even. Compiled for each instruction
/// set.
template <Isa>
Kernel float_kernel(KernelSignature signature);

Kernel get_integer_kernel(KernelSignature signature);

/// Duplicate, CreateVecIndex and Copy, of any type.
Kernel get_move_kernel(KernelSignature signature);

/// Fails unless the A2 has this Cast. Returns null if float_kernel implements it.
Kernel get_cast_kernel(KernelSignature signature, AscendC::RoundMode mode);

void saturate_halves(std::byte* data, std::int64_t count);

}  // namespace tilewise::sim
