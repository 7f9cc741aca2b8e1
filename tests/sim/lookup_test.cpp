// A kernel in the style of vLLM's: no using-directive, template arguments, untyped pointers, wide
// integers in braces, and reductions in place.
#include <gtest/gtest.h>

#include "kernel_operator.h"
#include "kernel_type.h"
#include "tikicpulib.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wc++20-extensions"
#endif

extern "C" __global__ __aicore__ void sum_rows(__gm__ void* data, uint32_t count) {
  AscendC::TPipe pipe;
  AscendC::TBuf<> buffer;
  pipe.InitBuffer(buffer, count * sizeof(float));
  AscendC::GlobalTensor<float> values;
  values.SetGlobalBuffer(static_cast<__gm__ float*>(data));
  const auto x = buffer.Get<float>();
  DataCopyPad(x, values, {1, count * sizeof(float), 0, 0}, {});
  pipe_barrier(PIPE_ALL);
  BlockReduceSum(x, x, count / 64, 64, 1, 1, 8);
  PairReduceSum(x, x, count / 512, 64, 1, 1, 8);
  ReduceSum<float>(x, x, x, count / 16);
  values.SetValue(0, x.GetValue(0));
}

TEST(Lookup, UnqualifiedCallsFindTheApi) {
  auto* const values = static_cast<float*>(AscendC::GmAlloc(1024 * sizeof(float)));
  std::fill_n(values, 1024, 2.0f);
  tilewise::sim::launch(1, sum_rows, values, 1024U);
  EXPECT_EQ(values[0], 2048);
  AscendC::GmFree(values);
}
