// An Ascend C kernel and its test. docs/simulator.md walks through it.
#include "kernel_operator.h"
#include "tikicpulib.h"

using namespace AscendC;

constexpr int kCores = 4, kTiles = 8, kTile = 1024, kSize = kCores * kTiles * kTile;

extern "C" __global__ __aicore__ void square(GM_ADDR x, GM_ADDR y) {
  GlobalTensor<float> from, to;
  from.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(x) + GetBlockIdx() * kTiles * kTile);
  to.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(y) + GetBlockIdx() * kTiles * kTile);
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, 2, kTile * sizeof(float));
  pipe.InitBuffer(out, 2, kTile * sizeof(float));

  for (int at = 0; at < kTiles * kTile; at += kTile) {
    LocalTensor<float> a = in.AllocTensor<float>();
    DataCopy(a, from[at], kTile);
    in.EnQue(a);
    a = in.DeQue<float>();

    LocalTensor<float> b = out.AllocTensor<float>();
    Mul(b, a, a, kTile);
    in.FreeTensor(a);
    out.EnQue(b);
    b = out.DeQue<float>();

    DataCopy(to[at], b, kTile);
    out.FreeTensor(b);
  }
}

int main() {  // NOLINT(bugprone-exception-escape): a report ends the test.
  auto* x = static_cast<float*>(GmAlloc(kSize * sizeof(float)));
  auto* y = static_cast<float*>(GmAlloc(kSize * sizeof(float)));
  std::fill_n(x, kSize, 3.0f);
  SetKernelMode(KernelMode::AIV_MODE);
  ICPU_RUN_KF(square, kCores, reinterpret_cast<GM_ADDR>(x), reinterpret_cast<GM_ADDR>(y));
  const bool passed = std::count(y, y + kSize, 9.0f) == kSize;
  GmFree(x);
  GmFree(y);
  return passed ? 0 : 1;
}
