#include "tilewise/ascend/pipeline.h"

#include "tilewise/ops/apply_ftrl.h"

using ApplyFtrlTiling = tilewise::ascend::Tiling<tilewise::ops::ApplyFtrl>;

extern "C" __global__ __aicore__ void apply_ftrl(GM_ADDR var, GM_ADDR accum, GM_ADDR linear,
                                                 GM_ADDR grad, GM_ADDR lr, GM_ADDR l1, GM_ADDR l2,
                                                 GM_ADDR lr_power, GM_ADDR var_out,
                                                 GM_ADDR /*workspace*/, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(ApplyFtrlTiling);
  GET_TILING_DATA_WITH_STRUCT(ApplyFtrlTiling, data, tiling);
  data.params.lr = tilewise::ascend::read_scalar(lr, data.plan);
  data.params.l1 = tilewise::ascend::read_scalar(l1, data.plan);
  data.params.l2 = tilewise::ascend::read_scalar(l2, data.plan);
  data.params.lr_power = tilewise::ascend::read_scalar(lr_power, data.plan);
  tilewise::ascend::run({var, accum, linear, grad, var_out}, data);
}
