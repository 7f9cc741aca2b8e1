// Giving a plan's passes their memory and their scalars, and running each on an engine.
#pragma once

#include <bit>

#include "call/run_program.h"
#include "program/random_key.h"

namespace tilewise::detail {

inline std::int64_t get_extent(Tensors inputs, ir::Extent extent) {
  if (extent.is_constant()) return extent.apply_scale(1);
  const TensorView& input = *inputs[extent.operand];
  return extent.apply_scale(input.shape()[input.rank() - 1 - extent.axis]);
}

inline std::uint32_t get_random_key(const ProgramCall& call, const ir::Temporary& random) {
  return ir::derive_random_key(std::bit_cast<std::uint64_t>(call.scalars[random.seed_slot]),
                               call.random_stream);
}

/// Writes the pass's scalars to `words`. Only a count of elements reads `inputs`.
void bind_scalars(const ir::PlannedPass& planned, std::span<const double> scalars, Tensors inputs,
                  ir::Word* words);

/// `tensors` must have been checked.
void run_plan(const ProgramCall& call, const ir::Plan& plan, Tensors tensors, Outputs outputs);

}  // namespace tilewise::detail
