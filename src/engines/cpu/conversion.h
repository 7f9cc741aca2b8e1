// Copies between a tensor of any dtype and a buffer whose rows have no gaps.
#pragma once

#include "engines/cpu/tile.h"
#include "tilewise/dtype.h"

namespace tilewise::cpu {

/// `buffer_dtype` is float32, float64 or `tensor_dtype`. The tensor may be of kRandomDType.
void gather_tile(TileView buffer, DType buffer_dtype, TileView tensor, DType tensor_dtype,
                 TileShape shape);

/// Likewise. `tensor_dtype` is floating or bool, and each element is rounded once.
void scatter_tile(TileView tensor, DType tensor_dtype, TileView buffer, DType buffer_dtype,
                  TileShape shape);

}  // namespace tilewise::cpu
