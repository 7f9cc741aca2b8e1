// The chip's floating-point instructions, compiled once for each instruction set.
#pragma once

#include "kernels.h"
#include "kernels/simd/exp_log-inl.h"
#include "kernels/simd/storage-inl.h"

namespace tilewise::sim::TILEWISE_ISA {

using namespace simd::TILEWISE_ISA;
using AscendC::CMPMODE;

inline constexpr float kQuietNaN = __builtin_nanf("");

/// NaN if either is, and +0 above -0.
template <class V>
TILEWISE_INLINE V compute_max(V a, V b) {
  return select((a == a) & (b == b), select(a == b, a & b, native_max(a, b)), V(kQuietNaN));
}

/// The vendor documents only that the error of Reciprocal and Rsqrt exceeds 1e-4 in float and 1e-3
/// in half. Rounding reproduces that, so a kernel that needs more accuracy fails its test.
template <class V>
TILEWISE_INLINE V round_to_estimate(V x) {
  constexpr std::uint32_t kUlp = V::kSingle ? 1 << 13 : 1 << 15;
  return select(x == x, reinterpret<V>((bits(x) + kUlp / 2) & ~(kUlp - 1)), x);
}

/// `b` is the second tensor or else the scalar, and `dst` is the destination's old value.
template <Op Operation, class V>
TILEWISE_INLINE V compute_result(V a, [[maybe_unused]] V b, [[maybe_unused]] V dst) {
  if constexpr (Operation == Op::add) return a + b;
  if constexpr (Operation == Op::sub) return a - b;
  if constexpr (Operation == Op::mul) return a * b;
  if constexpr (Operation == Op::div) return a / b;
  if constexpr (Operation == Op::max) return compute_max(a, b);
  if constexpr (Operation == Op::min) return -compute_max(-a, -b);
  if constexpr (Operation == Op::add_relu) return compute_max<V>(a + b, 0.0f);
  if constexpr (Operation == Op::sub_relu) return compute_max<V>(a - b, 0.0f);
  if constexpr (Operation == Op::leaky_relu) return select(a >= 0.0f, a, a * b);
  if constexpr (Operation == Op::relu) return compute_max<V>(a, 0.0f);
  if constexpr (Operation == Op::abs) return abs(a);
  if constexpr (Operation == Op::exp) return exp(a);
  if constexpr (Operation == Op::ln) return log(a);
  if constexpr (Operation == Op::sqrt) return sqrt(a);
  if constexpr (Operation == Op::rsqrt) return round_to_estimate(1.0f / sqrt(a));
  if constexpr (Operation == Op::reciprocal) return round_to_estimate(1.0f / a);
  // Whether the chip rounds once or twice is undocumented. Twice is the conservative choice.
  if constexpr (Operation == Op::mul_add_dst) return a * b + dst;
  if constexpr (Operation == Op::fused_mul_add) return a * dst + b;
  if constexpr (Operation == Op::mul_add_relu) return compute_max<V>(a * dst + b, 0.0f);
  // Rounding to a 16-bit type requires a quiet NaN.
  if constexpr (Operation == Op::cast) return select(a == a, a, V(kQuietNaN));
}

// Not inlined, because partial accesses would dominate the compile time of every kernel.
template <class T>
[[gnu::noinline]] Parts<float> load_elements(const T* data, Partial access) {
  return load(data, access);
}

template <class T>
[[gnu::noinline]] void store_elements(const Parts<float>& value, T* data, Partial access) {
  store(value, data, access);
}

template <class T>
TILEWISE_INLINE Parts<float> load_elements(const T* data, Whole access) {
  return load(data, access);
}

template <class T>
TILEWISE_INLINE void store_elements(const Parts<float>& value, T* data, Whole access) {
  store(value, data, access);
}

template <Op Operation, int SourceCount, class From, class To = From>
[[gnu::flatten]] void run_arithmetic(const KernelArguments& arguments, std::byte* const* operands,
                                     std::int64_t count) {
  using V = Floats<std::is_same_v<To, float> ? Precision::single : Precision::half>;
  const auto* const a = reinterpret_cast<const From*>(operands[0]);
  const auto* const b = reinterpret_cast<const From*>(operands[1]);
  auto* const dst = reinterpret_cast<To*>(operands[SourceCount]);
  const V scalar = arguments.value;
  const auto run_pack = [&](std::int64_t index, auto access) {
    V second = scalar;
    V old_dst = 0.0f;
    if constexpr (SourceCount == 2) second = load_elements(b + index, access);
    if constexpr (reads_destination(Operation)) old_dst = load_elements(dst + index, access);
    store_elements(compute_result<Operation, V>(load_elements(a + index, access), second, old_dst),
                   dst + index, access);
  };
  std::int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) run_pack(index, Whole{});
  if (index < count) run_pack(index, Partial{static_cast<int>(count - index)});
}

template <class T, int SourceCount, class Predicate>
TILEWISE_INLINE void compare_lanes(const KernelArguments& arguments, std::byte* const* operands,
                                   std::int64_t count, Predicate predicate) {
  using V = Floats<Precision::single>;
  const auto load_source = [&](int k, std::int64_t index) -> V {
    return load(reinterpret_cast<const T*>(operands[k]) + index, Whole{});
  };
  for (std::int64_t index = 0; index < count; index += kLanes) {  // Whole repeats only.
    const Mask<float> mask = predicate(
        load_source(0, index), SourceCount == 2 ? load_source(1, index) : V(arguments.value));
    std::uint64_t packed = 0;
    for (int i = 0; i < kParts; ++i)
      packed |= hn::BitsFromMask(Tag<float>(), mask.part[i]) << i * kVectorLanes;
    __builtin_memcpy(operands[SourceCount] + index / 8, &packed, kLanes / 8);
  }
}

template <class T, int SourceCount>
[[gnu::flatten]] void run_compare(const KernelArguments& arguments, std::byte* const* operands,
                                  std::int64_t count) {
  const auto compare_with = [&](auto predicate) {
    compare_lanes<T, SourceCount>(arguments, operands, count, predicate);
  };
  switch (static_cast<CMPMODE>(arguments.mode)) {  // clang-format off
    case CMPMODE::LT: return compare_with([](auto a, auto b) { return a < b; });
    case CMPMODE::GT: return compare_with([](auto a, auto b) { return a > b; });
    case CMPMODE::EQ: return compare_with([](auto a, auto b) { return a == b; });
    case CMPMODE::LE: return compare_with([](auto a, auto b) { return a <= b; });
    case CMPMODE::GE: return compare_with([](auto a, auto b) { return a >= b; });
    // False for NaN, unlike IEEE 754.
    case CMPMODE::NE:
      return compare_with([](auto a, auto b) { return (a == a) & (b == b) & !(a == b); });
  }  // clang-format on
}

/// Operates on integers of the element's width, to preserve bit patterns.
template <class Word, int SourceCount>
[[gnu::flatten]] void run_select(const KernelArguments& arguments, std::byte* const* operands,
                                 std::int64_t count) {
  const Tag<Word> d;
  constexpr int kWordLanes = HWY_LANES(Word);
  const auto* const a = reinterpret_cast<const Word*>(operands[0]);
  const auto* const b = reinterpret_cast<const Word*>(operands[1]);
  const std::byte* const selector = operands[SourceCount];
  auto* const dst = reinterpret_cast<Word*>(operands[SourceCount + 1]);
  const auto scalar = hn::Set(d, static_cast<Word>(arguments.bits));
  const int first_bit = arguments.bit_offset;
  const auto select_vector = [&](std::int64_t index) {
    std::uint64_t word = 0;
    __builtin_memcpy(&word, selector + (first_bit + index) / 8, sizeof word);
    word >>= (first_bit + index) & 7;
    return hn::IfThenElse(hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&word)),
                          hn::LoadU(d, a + index),
                          SourceCount == 2 ? hn::LoadU(d, b + index) : scalar);
  };
  std::int64_t index = 0;
  for (; index + kWordLanes <= count; index += kWordLanes)
    hn::StoreU(select_vector(index), d, dst + index);
  if (index < count) hn::StoreN(select_vector(index), d, dst + index, count - index);
}

template <int SourceCount, class T, Op... Operations>
Kernel find_kernel(Op op) {
  Kernel found = nullptr;
  ((found = op == Operations ? run_arithmetic<Operations, SourceCount, T> : found), ...);
  return found;
}

template <class T>
Kernel get_kernel_for_type(Op op, int source_count) {
  using Word = hwy::UnsignedFromSize<sizeof(T)>;
  if (op == Op::compare) return source_count == 2 ? run_compare<T, 2> : run_compare<T, 1>;
  if (op == Op::select) return source_count == 2 ? run_select<Word, 2> : run_select<Word, 1>;
  if (source_count == 2) {
    return find_kernel<2, T, Op::add, Op::sub, Op::mul, Op::div, Op::max, Op::min, Op::add_relu,
                       Op::sub_relu, Op::mul_add_dst, Op::fused_mul_add, Op::mul_add_relu>(op);
  }
  return find_kernel<1, T, Op::add, Op::mul, Op::max, Op::min, Op::leaky_relu, Op::relu, Op::abs,
                     Op::exp, Op::ln, Op::sqrt, Op::rsqrt, Op::reciprocal, Op::mul_add_dst>(op);
}

inline Kernel get_kernel(KernelSignature signature) {
  const auto [op, source_count, from, to] = signature;
  if (op == Op::cast) {
    if (from == ElementType::f32)
      return to == ElementType::f16 ? run_arithmetic<Op::cast, 1, float, float16>
                                    : run_arithmetic<Op::cast, 1, float, bfloat16>;
    return from == ElementType::f16 ? run_arithmetic<Op::cast, 1, float16, float>
                                    : run_arithmetic<Op::cast, 1, bfloat16, float>;
  }
  if (op == Op::mul_add_dst && from != to) {
    return source_count == 2 ? run_arithmetic<Op::mul_add_dst, 2, float16, float>
                             : run_arithmetic<Op::mul_add_dst, 1, float16, float>;
  }
  return from == ElementType::f32 ? get_kernel_for_type<float>(op, source_count)
                                  : get_kernel_for_type<float16>(op, source_count);
}

}  // namespace tilewise::sim::TILEWISE_ISA

template <tilewise::Isa>
tilewise::sim::Kernel tilewise::sim::float_kernel(KernelSignature signature) {
  return TILEWISE_ISA::get_kernel(signature);
}
