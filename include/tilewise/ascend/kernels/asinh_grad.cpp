#include "tilewise/ascend/pipeline.h"

#include "tilewise/ops/asinh_grad.h"

using AsinhGradTiling = tilewise::ascend::Tiling<tilewise::ops::AsinhGrad>;

extern "C" __global__ __aicore__ void asinh_grad(GM_ADDR y, GM_ADDR dy, GM_ADDR z,
                                                 GM_ADDR /*workspace*/, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(AsinhGradTiling);
  GET_TILING_DATA_WITH_STRUCT(AsinhGradTiling, data, tiling);
  tilewise::ascend::run({y, dy, z}, data);
}
