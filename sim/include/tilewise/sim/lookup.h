// The device compiler lets kernels write ReduceSum<float>(...) with no namespace. Before C++20, GCC
// uses argument-dependent lookup only if some template of that name is already visible.
#pragma once

#if !defined(__clang__) && __cplusplus < 202002L

namespace tilewise::sim::lookup {

struct Unmatchable;

#define TILEWISE_SIM_VISIBLE(a, b, c, d) \
  template <Unmatchable*>                \
  void a();                              \
  template <Unmatchable*>                \
  void b();                              \
  template <Unmatchable*>                \
  void c();                              \
  template <Unmatchable*>                \
  void d();
TILEWISE_SIM_VISIBLE(Add, Sub, Mul, Div)
TILEWISE_SIM_VISIBLE(Adds, Muls, Maxs, Mins)
TILEWISE_SIM_VISIBLE(Max, Min, Abs, Relu)
TILEWISE_SIM_VISIBLE(Exp, Ln, Sqrt, Axpy)
TILEWISE_SIM_VISIBLE(Cast, Duplicate, DataCopy, DataCopyPad)
TILEWISE_SIM_VISIBLE(Compare, Compares, CompareScalar, Select)
TILEWISE_SIM_VISIBLE(ReduceSum, ReduceMax, ReduceMin, PairReduceSum)
TILEWISE_SIM_VISIBLE(WholeReduceSum, WholeReduceMax, WholeReduceMin, Gather)
TILEWISE_SIM_VISIBLE(BlockReduceSum, BlockReduceMax, BlockReduceMin, Brcb)
#undef TILEWISE_SIM_VISIBLE

}  // namespace tilewise::sim::lookup

using namespace tilewise::sim::lookup;

#endif
