#include "tilewise/ascend/pipeline.h"

#include "tilewise/ops/softshrink.h"

using SoftshrinkTiling = tilewise::ascend::Tiling<tilewise::ops::Softshrink>;

extern "C" __global__ __aicore__ void softshrink(GM_ADDR x, GM_ADDR y, GM_ADDR /*workspace*/,
                                                 GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(SoftshrinkTiling);
  GET_TILING_DATA_WITH_STRUCT(SoftshrinkTiling, data, tiling);
  tilewise::ascend::run({x, y}, data);
}
