// Replaces kernels/cuda/intrinsics.h, and what NVRTC has built in, for the host compiler. It
// includes no standard header, which keeps each compilation short.
#pragma once

#include "tests/cuda/host_kernel.h"

#define TILEWISE_DEVICE inline
#define TILEWISE_OUT_OF_LINE inline
#define TILEWISE_KERNEL static
#define TILEWISE_WIDE_KERNEL static
#define TILEWISE_PARAMETER(Type) const Type&

// The C library stands for CUDA's float64 functions.
extern "C" {
double fabs(double), floor(double), ceil(double), rint(double), sqrt(double), exp(double),
    expm1(double), log(double), log1p(double), tanh(double), cosh(double), erf(double),
    erfc(double), sin(double), cos(double), atan(double);
double copysign(double, double), pow(double, double);
}

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names.
#define __shared__ static

namespace tilewise::cuda {

// The fake NVRTC defines these.
extern "C" {
float approximate_reciprocal(float x);
float approximate_exp2(float x);
float approximate_log2(float x);
float widen_float16(unsigned short bits);
unsigned pack_float16(float low, float high);
void run_fibers(void (*function)(void**, unsigned), void** parameters, unsigned thread_count);
void wait_at_barrier();
double shuffle_xor(double value, unsigned distance);
}

static struct { unsigned x; } blockIdx, threadIdx;

// Other fibers change threadIdx while this one waits.
inline void __syncthreads() {
  const unsigned thread = threadIdx.x;
  wait_at_barrier();
  threadIdx.x = thread;
}

inline double __shfl_xor_sync(unsigned, double value, int distance) {
  const unsigned thread = threadIdx.x;
  value = shuffle_xor(value, distance);
  threadIdx.x = thread;
  return value;
}

inline float __ldg(const float* address) { return *address; }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline int __popcll(unsigned long long x) { return x == 0 ? 0 : 1 + __popcll(x & (x - 1)); }
inline void atomicMin(unsigned long long* address, unsigned long long value) {
  if (value < *address) *address = value;
}

inline float fabsf(float x) { return __builtin_fabsf(x); }
inline float copysignf(float a, float b) { return __builtin_copysignf(a, b); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fminf(float a, float b) { return a < b || b != b ? a : b; }
inline float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
inline float sqrtf(float x) { return __builtin_sqrtf(x); }
inline float expm1f(float x) { return __builtin_expm1(x); }
inline float logf(float x) { return __builtin_log(x); }
inline float log1pf(float x) { return __builtin_log1p(x); }
inline float rsqrtf(float x) { return 1 / __builtin_sqrt(x); }
inline float erff(float x) { return __builtin_erf(x); }
inline float sinf(float x) { return __builtin_sin(x); }
inline float cosf(float x) { return __builtin_cos(x); }
inline float floorf(float x) { return __builtin_floor(x); }
inline float ceilf(float x) { return __builtin_ceil(x); }
inline float rintf(float x) { return __builtin_rint(x); }

template <class T>
struct Reader {
  static const T& read(void* address) { return *static_cast<const T*>(address); }
};

template <class T>
struct Reader<const T&> : Reader<T> {};

template <auto kKernel, bool kIsWide, class... Parameters>
constexpr HostKernel make_host_kernel(void (*)(Parameters...)) {
  static_assert((((sizeof(Parameters) + 7) / 8 * 8) + ...) <= 4096, "parameters exceed 4 KiB");
  struct Launch {
    explicit Launch(Parameters... arguments) { kKernel(arguments...); }

    static void run_thread(void** parameters, unsigned thread) {
      threadIdx.x = thread;
      Launch{Reader<Parameters>::read(*parameters++)...};  // Braces evaluate from left to right.
    }
  };
  const auto run_block = [](void** parameters, unsigned block, unsigned thread_count) {
    blockIdx.x = block;
    if (kIsWide) return run_fibers(Launch::run_thread, parameters, thread_count);
    // Backwards, since no order is promised.
    for (unsigned thread = thread_count; thread-- > 0;) Launch::run_thread(parameters, thread);
  };
  return {sizeof...(Parameters), {sizeof(Parameters)...}, run_block};
}

}  // namespace tilewise::cuda
// NOLINTEND(bugprone-reserved-identifier)
