#include "tilewise/ascend/pipeline.h"

#include "tilewise/ops/pows.h"

using PowsGradTiling = tilewise::ascend::Tiling<tilewise::ops::PowsGrad>;

extern "C" __global__ __aicore__ void pows_grad(GM_ADDR grad, GM_ADDR x1, GM_ADDR x2, GM_ADDR y,
                                                GM_ADDR /*workspace*/, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(PowsGradTiling);
  GET_TILING_DATA_WITH_STRUCT(PowsGradTiling, data, tiling);
  data.params.exponent = tilewise::ascend::read_scalar(x2, data.plan);
  tilewise::ascend::run({grad, x1, y}, data);
}
