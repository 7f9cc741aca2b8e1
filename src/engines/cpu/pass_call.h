// One call of a pass: its kernels, its tiles and the layout of each thread's scratch memory.
#pragma once

#include "engines/cpu/compiled_pass.h"
#include "engines/cpu/tile_cursor.h"

namespace tilewise::cpu {

/// Nothing in it depends on the thread count, so neither do the results.
struct PassCall {
  PassCall(const ir::Pass& called_pass, const detail::Call& call);
  PassCall(const PassCall&) = delete;
  PassCall& operator=(const PassCall&) = delete;

  /// Whether reduce_sum and reduce_max combine the elements along a dimension of the layout.
  bool is_reduced(int dim) const {
    const auto& outputs = compiled.reduced_outputs;
    return !outputs.empty() && layout.dims[dim].strides[outputs[0].operand] == 0;
  }

  /// The shape of a tile's results of reduce_sum and reduce_max.
  TileShape get_reduced_shape(TileShape shape) const {
    return {is_reduced(0) ? 1 : shape.columns, is_reduced(1) ? 1 : shape.rows};
  }

  const ir::Pass& pass;
  detail::Tensors tensors;
  const ir::Word* scalars;
  Isa isa;
  int lane_count;
  DType value_dtype;
  detail::Layout layout;
  bool is_transposed;  // Whether some operand is denser along rows than along columns.
  bool is_flattened;   // As in LayoutClass.
  const CompiledPass& compiled;
  const KernelTable* compiled_kernels = nullptr;  // Null until the JIT has compiled them.
  OperandSet staged_operands;                     // Those that kernels cannot access in place.
  TileGrid grid{layout};
  std::int64_t block_columns = 0;
  std::int64_t element_count = 1;
  CachePolicy cache_policy = CachePolicy::cached;

 private:
  LayoutClass classify_layout() const;
  bool needs_staging(int operand) const;
  void choose_tile();
  void order_dimensions();
  void select_cache_policy();
};

}  // namespace tilewise::cpu
