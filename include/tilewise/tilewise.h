// Fused elementwise operators for training. docs/operators.md is their contract.
//
//   softshrink(x, {.lambd}, out)         softshrink_grad(grad, x, {.lambd}, out)
//   pows(x, {.exponent}, out)            pows_grad(grad, x, {.exponent}, out)
//   asinh_grad(y, dy, out)               apply_ftrl(var, accum, linear, grad, {.lr, ...}, out)
//   apply_adam(param, exp_avg, exp_avg_sq, grad, {.step = {count}, .lr, ...}, out)
//
// The other optimizers in ops/optimizers/ are called as apply_adam is. A tensor is anything that
// converts to TensorView. Without `out`, an optimizer updates its first tensor and the others
// return a new Tensor. An Engine or a CUDA stream may come last.
#pragma once

#include "tilewise/errors.h"
#include "tilewise/nn.h"  // CMake writes these three from its lists of operators.
#include "tilewise/operators.h"
#include "tilewise/optimizers.h"
#include "tilewise/runtime.h"

namespace tilewise {

/// apply_ftrl on the rows that `indices` names, with one row of `grad` for each index. Gradients
/// of a repeated row are summed in float32, in input order, and applied once. Returns var.
TensorView sparse_apply_ftrl(const TensorView& var, const TensorView& accum,
                             const TensorView& linear, const TensorView& grad,
                             const TensorView& indices, const FtrlParams& params,
                             ExecutionOptions options = Engine::automatic);

}  // namespace tilewise
