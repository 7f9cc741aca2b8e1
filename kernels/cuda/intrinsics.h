// Everything that only a GPU compiler has. The host tests supply their own version of this file.
#pragma once

#define TILEWISE_DEVICE __device__ __forceinline__
#define TILEWISE_OUT_OF_LINE __device__ __noinline__
#define TILEWISE_KERNEL extern "C" __global__ __launch_bounds__(kThreadCount)
// Only a wide kernel has barriers and shuffles.
#define TILEWISE_WIDE_KERNEL extern "C" __global__ __launch_bounds__(kMaxThreadCount)
// A grid constant is indexed where it is, rather than copied to local memory.
#define TILEWISE_PARAMETER(Type) const __grid_constant__ Type

namespace tilewise::cuda {

/// Within 1 ULP, for a normal argument and result.
TILEWISE_DEVICE float approximate_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Within 2^-22, relative, for a normal result.
TILEWISE_DEVICE float approximate_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// For a normal x. Within 2^-22, which is absolute for x in (0.5, 2) and otherwise relative.
TILEWISE_DEVICE float approximate_log2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

TILEWISE_DEVICE float widen_float16(unsigned short bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}

TILEWISE_DEVICE unsigned pack_float16(float low, float high) {
  unsigned pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

#if __CUDA_ARCH__ >= 800
#define TILEWISE_HAS_BFLOAT16_CONVERSION
TILEWISE_DEVICE unsigned pack_bfloat16(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}
#endif

}  // namespace tilewise::cuda
