// Elementwise vector instructions. Each macro declares one signature in all three call forms.
#pragma once

#include "tilewise/sim/lanes.h"
#include "tilewise/sim/operations.h"

namespace tilewise::sim::detail {

/// The operands of an instruction other than its element tensors.
struct ExtraOperands {
  std::uint64_t scalar = 0;  // Replaces the last source.
  std::uint8_t mode = 0;     // A RoundMode, CMPMODE or SELMODE.
  LocalView selector{};
};

struct Instruction {
  const char* name;
  Op op;
  int source_count;
  LaneSelection lanes;
  StridedView tensors[3];  // The destination, then the sources.
  ExtraOperands extras;
};

void execute(const Instruction& instruction, SourceLocation location);

template <class D, class A>
Instruction make_unary(const char* name, Op op, const D& dst, const A& a,
                       const ExtraOperands& extras, const LaneSelection& lanes,
                       const AscendC::UnaryRepeatParams& strides = {}) {
  return {name,
          op,
          1,
          lanes,
          {{dst.get_view(), strides.dstBlkStride, strides.dstRepStride},
           {a.get_view(), strides.srcBlkStride, strides.srcRepStride}},
          extras};
}

template <class D, class A>
Instruction make_binary(const char* name, Op op, const D& dst, const A& a, const A* b,
                        const ExtraOperands& extras, const LaneSelection& lanes,
                        const AscendC::BinaryRepeatParams& strides = {}) {
  return {
      name,
      op,
      b != nullptr ? 2 : 1,
      lanes,
      {{dst.get_view(), strides.dstBlkStride, strides.dstRepStride},
       {a.get_view(), strides.src0BlkStride, strides.src0RepStride},
       {b != nullptr ? b->get_view() : LocalView(), strides.src1BlkStride, strides.src1RepStride}},
      extras};
}

template <class Mode>
constexpr std::uint8_t to_underlying(Mode mode) {
  return static_cast<std::uint8_t>(mode);
}

}  // namespace tilewise::sim::detail

namespace AscendC {

#define TILEWISE_SIM_UNWRAP(...) __VA_ARGS__

// `Template` and `parameters` are the leading template and function parameters. `arguments` are
// passed to `make`, which builds the Instruction.
#define TILEWISE_SIM_FORMS(Name, op, Template, parameters, make, arguments, Strides)            \
  template <TILEWISE_SIM_UNWRAP Template, bool IsSetMask = true>                                \
  void Name(TILEWISE_SIM_UNWRAP parameters, std::int32_t count, TILEWISE_SIM_LOCATION) {        \
    using namespace sim::detail;                                                                \
    execute(                                                                                    \
        make(#Name, Op::op, TILEWISE_SIM_UNWRAP arguments, make_count_lanes<IsSetMask>(count)), \
        location);                                                                              \
  }                                                                                             \
  template <TILEWISE_SIM_UNWRAP Template, bool IsSetMask = true>                                \
  void Name(TILEWISE_SIM_UNWRAP parameters, sim::detail::MaskArgument mask,                     \
            sim::detail::RepeatCount repeats, const Strides& strides, TILEWISE_SIM_LOCATION) {  \
    using namespace sim::detail;                                                                \
    execute(make(#Name, Op::op, TILEWISE_SIM_UNWRAP arguments,                                  \
                 make_mask_lanes<IsSetMask>(mask, repeats.raw_value), strides),                 \
            location);                                                                          \
  }

#define TILEWISE_SIM_UNARY(Name, op)                                                              \
  TILEWISE_SIM_FORMS(Name, op, (class T), (const LocalTensor<T>& dst, const LocalTensor<T>& src), \
                     make_unary, (dst, src, {}), UnaryRepeatParams)
#define TILEWISE_SIM_WITH_SCALAR(Name, op)                                                    \
  TILEWISE_SIM_FORMS(Name, op, (class T),                                                     \
                     (const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar), \
                     make_unary, (dst, src, {sim::to_bits(scalar)}), UnaryRepeatParams)
#define TILEWISE_SIM_BINARY(Name, op)                                                             \
  TILEWISE_SIM_FORMS(                                                                             \
      Name, op, (class T),                                                                        \
      (const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b), make_binary, \
      (dst, a, &b, {}), BinaryRepeatParams)
#define TILEWISE_SIM_COMPARE_SCALAR(Name)                                                          \
  TILEWISE_SIM_FORMS(Name, compare, (class T, class U),                                            \
                     (const LocalTensor<U>& dst, const LocalTensor<T>& a, T scalar, CMPMODE mode), \
                     make_unary, (dst, a, {sim::to_bits(scalar), to_underlying(mode)}),            \
                     UnaryRepeatParams)
#define TILEWISE_SIM_GENERATOR(Name, op)                                                \
  template <class T, bool IsSetMask = true>                                             \
  void Name(const LocalTensor<T>& dst, const T& scalar, std::int32_t count,             \
            TILEWISE_SIM_LOCATION) {                                                    \
    using namespace sim::detail;                                                        \
    execute({#Name,                                                                     \
             Op::op,                                                                    \
             0,                                                                         \
             make_count_lanes<IsSetMask>(count),                                        \
             {{dst.get_view()}},                                                        \
             {sim::to_bits(scalar)}},                                                   \
            location);                                                                  \
  }                                                                                     \
  template <class T, bool IsSetMask = true>                                             \
  void Name(const LocalTensor<T>& dst, const T& scalar, sim::detail::MaskArgument mask, \
            sim::detail::RepeatCount repeats, std::uint16_t blockStride,                \
            std::uint8_t repeatStride, TILEWISE_SIM_LOCATION) {                         \
    using namespace sim::detail;                                                        \
    const StridedView dst_operand{dst.get_view(), blockStride, repeatStride};           \
    execute({#Name,                                                                     \
             Op::op,                                                                    \
             0,                                                                         \
             make_mask_lanes<IsSetMask>(mask, repeats.raw_value),                       \
             {dst_operand},                                                             \
             {sim::to_bits(scalar)}},                                                   \
            location);                                                                  \
  }

TILEWISE_SIM_BINARY(Add, add)
TILEWISE_SIM_BINARY(Sub, sub)
TILEWISE_SIM_BINARY(Mul, mul)
TILEWISE_SIM_BINARY(Div, div)
TILEWISE_SIM_BINARY(Max, max)
TILEWISE_SIM_BINARY(Min, min)
TILEWISE_SIM_BINARY(AddRelu, add_relu)
TILEWISE_SIM_BINARY(SubRelu, sub_relu)
TILEWISE_SIM_BINARY(FusedMulAdd, fused_mul_add)
TILEWISE_SIM_BINARY(MulAddRelu, mul_add_relu)
TILEWISE_SIM_BINARY(FusedMulAddRelu, mul_add_relu)
TILEWISE_SIM_BINARY(And, bit_and)
TILEWISE_SIM_BINARY(Or, bit_or)

TILEWISE_SIM_WITH_SCALAR(Adds, add)
TILEWISE_SIM_WITH_SCALAR(Muls, mul)
TILEWISE_SIM_WITH_SCALAR(Maxs, max)
TILEWISE_SIM_WITH_SCALAR(Mins, min)
TILEWISE_SIM_WITH_SCALAR(LeakyRelu, leaky_relu)
TILEWISE_SIM_WITH_SCALAR(ShiftLeft, shift_left)
TILEWISE_SIM_WITH_SCALAR(ShiftRight, shift_right)

TILEWISE_SIM_UNARY(Abs, abs)
TILEWISE_SIM_UNARY(Relu, relu)
TILEWISE_SIM_UNARY(Exp, exp)
TILEWISE_SIM_UNARY(Ln, ln)
TILEWISE_SIM_UNARY(Sqrt, sqrt)
TILEWISE_SIM_UNARY(Rsqrt, rsqrt)
TILEWISE_SIM_UNARY(Reciprocal, reciprocal)
TILEWISE_SIM_UNARY(Not, bit_not)

TILEWISE_SIM_GENERATOR(Duplicate, duplicate)
TILEWISE_SIM_GENERATOR(CreateVecIndex, index)

TILEWISE_SIM_COMPARE_SCALAR(Compares)
TILEWISE_SIM_COMPARE_SCALAR(CompareScalar)

// clang-format off
TILEWISE_SIM_FORMS(Axpy, mul_add_dst, (class T, class U),
    (const LocalTensor<T>& dst, const LocalTensor<U>& a, const U& scalar),
    make_unary, (dst, a, {sim::to_bits(scalar)}), UnaryRepeatParams)
TILEWISE_SIM_FORMS(MulAddDst, mul_add_dst, (class T, class U),
    (const LocalTensor<T>& dst, const LocalTensor<U>& a, const LocalTensor<U>& b),
    make_binary, (dst, a, &b, {}), BinaryRepeatParams)
TILEWISE_SIM_FORMS(Cast, cast, (class T, class U),
    (const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode),
    make_unary, (dst, src, {0, to_underlying(mode)}), UnaryRepeatParams)
TILEWISE_SIM_FORMS(Compare, compare, (class T, class U),
    (const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode),
    make_binary, (dst, a, &b, {0, to_underlying(mode)}), BinaryRepeatParams)
TILEWISE_SIM_FORMS(Select, select, (class T, class U),
    (const LocalTensor<T>& dst, const LocalTensor<U>& selector, const LocalTensor<T>& a,
     const LocalTensor<T>& b, SELMODE mode),
    make_binary, (dst, a, &b, {0, to_underlying(mode), selector.get_view()}), BinaryRepeatParams)
TILEWISE_SIM_FORMS(Select, select, (class T, class U),
    (const LocalTensor<T>& dst, const LocalTensor<U>& selector, const LocalTensor<T>& a, T scalar,
     SELMODE mode),
    make_binary, (dst, a, decltype(&a)(),
                  {sim::to_bits(scalar), to_underlying(mode), selector.get_view()}),
    BinaryRepeatParams)
// clang-format on

#undef TILEWISE_SIM_UNWRAP
#undef TILEWISE_SIM_FORMS
#undef TILEWISE_SIM_UNARY
#undef TILEWISE_SIM_WITH_SCALAR
#undef TILEWISE_SIM_BINARY
#undef TILEWISE_SIM_COMPARE_SCALAR
#undef TILEWISE_SIM_GENERATOR

template <class T, bool IsSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, sim::detail::MaskArgument mask,
          sim::detail::RepeatCount repeats, const CopyRepeatParams& strides,
          TILEWISE_SIM_LOCATION) {
  using namespace sim::detail;
  const StridedView dst_operand{dst.get_view(), strides.dstStride, strides.dstRepeatSize};
  const StridedView src_operand{src.get_view(), strides.srcStride, strides.srcRepeatSize};
  execute({"Copy",
           Op::copy,
           1,
           make_mask_lanes<IsSetMask>(mask, repeats.raw_value),
           {dst_operand, src_operand},
           {}},
          location);
}

/// Sets the scale factor of a Cast from int32_t to half.
void SetDeqScale(half scale);

/// Makes half and integer results clamp, and turns a half NaN into 0.
void SetSaturationFlag(bool saturate);

}  // namespace AscendC
