#include "tilewise/ascend/pipeline.h"

#include "tilewise/ops/softshrink.h"

using SoftshrinkGradTiling = tilewise::ascend::Tiling<tilewise::ops::SoftshrinkGrad>;

extern "C" __global__ __aicore__ void softshrink_grad(GM_ADDR grad, GM_ADDR x, GM_ADDR y,
                                                      GM_ADDR /*workspace*/, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(SoftshrinkGradTiling);
  GET_TILING_DATA_WITH_STRUCT(SoftshrinkGradTiling, data, tiling);
  tilewise::ascend::run({grad, x, y}, data);
}
