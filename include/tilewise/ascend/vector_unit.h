// The Machine that issues a formula's operations as Ascend C instructions.
#pragma once

#include "kernel_operator.h"
#include "tilewise/ascend/tile.h"

namespace tilewise::ascend {

/// It is the core's TPipe, so that any Tile can reach it without a global.
class VectorUnit : public AscendC::TPipe {
  using Floats = AscendC::LocalTensor<float>;
  using Bytes = AscendC::LocalTensor<std::uint8_t>;

 public:
  static constexpr bool kCounts = false;

  __aicore__ inline explicit VectorUnit(const Format* formats) : formats_(formats) {}

  __aicore__ inline void allocate(const BufferRequirements& needs, int elements_per_tile) {
    InitBuffer(buffer_, needs.get_work_bytes(elements_per_tile));
    const Bytes bytes = buffer_.Get<std::uint8_t>();
    constants_ = bytes.ReinterpretCast<float>();
    for (int i = 0; i < needs.scratch_tiles; ++i)
      place(Slots::kFirstScratch + i, bytes[needs.get_scratch_offset(i, elements_per_tile)]);
    for (int i = 0; i < needs.mask_tiles; ++i)
      place(Slots::kFirstMask + i, bytes[needs.get_mask_offset(i, elements_per_tile)]);
  }

  __aicore__ inline void place(int slot, const Bytes& bytes) { places_[slot] = bytes; }

  /// Until this is called nothing is issued, so a formula can rehearse.
  __aicore__ inline void set_repeats(int repeats) { repeats_ = static_cast<std::uint8_t>(repeats); }

  __aicore__ inline static Slots& slots() { return get().slots_; }

  template <Opcode Code>
  __aicore__ inline static void issue(int dst, Source a, Source b, Source mask) {
    VectorUnit& unit = get();
    if (unit.repeats_ == 0) return;
    if constexpr (Code <= Opcode::ln) {
      unit.unary<Code>(dst, a);
    } else if constexpr (Code <= Opcode::max) {
      unit.arithmetic<Code>(dst, a, b);
    } else if constexpr (Code <= Opcode::bit_or) {
      unit.bitwise<Code>(dst, a, b);
    } else if constexpr (Code <= Opcode::greater_equal) {
      unit.compare<Code>(dst, a, b);
    } else if constexpr (Code <= Opcode::mask_or) {
      unit.combine_masks<Code>(dst, a.slot, b.slot);
    } else if constexpr (Code == Opcode::select) {
      unit.select(dst, a, b, mask.slot);
    } else {
      unit.accumulate<Code>(dst, a, b);
    }
  }

  __aicore__ inline static void widen(int dst, int operand) {
    const VectorUnit& unit = get();
    if (unit.formats_[operand] == Format::float16) return unit.cast<float, half>(dst, operand);
    unit.cast<float, bfloat16_t>(dst, operand);
  }

  __aicore__ inline static void narrow(int operand, int src) {
    const VectorUnit& unit = get();
    const int dst = Slots::kFirstOutput + operand;
    if (unit.formats_[operand] == Format::float16) return unit.cast<half, float>(dst, src);
    unit.cast<bfloat16_t, float>(dst, src);
  }

 private:
  static constexpr std::uint64_t kLanes = kRepeatLanes;

  __aicore__ inline static VectorUnit& get() { return *static_cast<VectorUnit*>(GetTPipePtr()); }

  template <class T = float>
  __aicore__ inline AscendC::LocalTensor<T> at(int slot) const {
    return places_[slot].ReinterpretCast<T>();
  }

  // Where an instruction has no scalar form, a constant is one block that every block rereads.
  __aicore__ inline Floats tensor(Source source, int which = 0) const {
    if (!source.is_constant()) return at(source.slot);
    const Floats block = constants_[which * kBlockBytes / 4];
    AscendC::Duplicate(block, source.constant, kBlockBytes / 4);
    return block;
  }
  __aicore__ inline static std::uint8_t stride(Source source, int blocks) {
    return static_cast<std::uint8_t>(source.is_constant() ? 0 : blocks);
  }
  __aicore__ inline static AscendC::UnaryRepeatParams strides(Source a) {
    return {1, stride(a, 1), 8, stride(a, 8)};
  }
  __aicore__ inline static AscendC::BinaryRepeatParams strides(Source a, Source b) {
    return {1, stride(a, 1), stride(b, 1), 8, stride(a, 8), stride(b, 8)};
  }

  template <class To, class From>
  __aicore__ inline void cast(int dst, int src) const {
    constexpr auto kMode =
        sizeof(To) == 4 ? AscendC::RoundMode::CAST_NONE : AscendC::RoundMode::CAST_RINT;
    if (repeats_ > 0) AscendC::Cast(at<To>(dst), at<From>(src), kMode, repeats_ * kRepeatLanes);
  }

  template <Opcode Code>
  __aicore__ inline void unary(int slot, Source a) const {
    const Floats dst = at(slot);
    if constexpr (Code == Opcode::copy) {
      if (a.is_constant()) return AscendC::Duplicate(dst, a.constant, repeats_ * kRepeatLanes);
      AscendC::DataCopy(dst, at(a.slot), repeats_ * kRepeatLanes);
    }
    if constexpr (Code == Opcode::abs) AscendC::Abs(dst, tensor(a), kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::sqrt) AscendC::Sqrt(dst, tensor(a), kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::exp) AscendC::Exp(dst, tensor(a), kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::ln) AscendC::Ln(dst, tensor(a), kLanes, repeats_, strides(a));
  }

  template <Opcode Code>
  __aicore__ inline void arithmetic(int slot, Source a, Source b) const {
    const Floats dst = at(slot);
    if constexpr (Code != Opcode::sub && Code != Opcode::div) {
      if (a.is_constant() && !b.is_constant()) return with_scalar<Code>(dst, b, a.constant);
    }
    if constexpr (Code != Opcode::div) {
      if (b.is_constant()) return with_scalar<Code>(dst, a, b.constant);
    }
    const Floats x = tensor(a), y = tensor(b, 1);
    if constexpr (Code == Opcode::add) AscendC::Add(dst, x, y, kLanes, repeats_, strides(a, b));
    if constexpr (Code == Opcode::sub) AscendC::Sub(dst, x, y, kLanes, repeats_, strides(a, b));
    if constexpr (Code == Opcode::mul) AscendC::Mul(dst, x, y, kLanes, repeats_, strides(a, b));
    if constexpr (Code == Opcode::div) AscendC::Div(dst, x, y, kLanes, repeats_, strides(a, b));
    if constexpr (Code == Opcode::min) AscendC::Min(dst, x, y, kLanes, repeats_, strides(a, b));
    if constexpr (Code == Opcode::max) AscendC::Max(dst, x, y, kLanes, repeats_, strides(a, b));
  }

  template <Opcode Code>
  __aicore__ inline void with_scalar(const Floats& dst, Source a, float s) const {
    const Floats x = tensor(a);
    if constexpr (Code == Opcode::add) AscendC::Adds(dst, x, s, kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::sub) AscendC::Adds(dst, x, -s, kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::mul) AscendC::Muls(dst, x, s, kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::min) AscendC::Mins(dst, x, s, kLanes, repeats_, strides(a));
    if constexpr (Code == Opcode::max) AscendC::Maxs(dst, x, s, kLanes, repeats_, strides(a));
  }

  template <Opcode Code>
  __aicore__ inline void bitwise(int slot, Source a, Source b) const {
    const auto dst = at<std::uint16_t>(slot);
    const auto x = tensor(a).ReinterpretCast<std::uint16_t>();
    const auto y = tensor(b, 1).ReinterpretCast<std::uint16_t>();
    if constexpr (Code == Opcode::bit_and)
      AscendC::And(dst, x, y, 2 * kLanes, repeats_, strides(a, b));
    if constexpr (Code == Opcode::bit_or)
      AscendC::Or(dst, x, y, 2 * kLanes, repeats_, strides(a, b));
  }

  template <Opcode Code>
  __aicore__ inline void compare(int slot, Source a, Source b) const {
    using AscendC::CMPMODE;
    constexpr CMPMODE kModes[] = {CMPMODE::EQ, CMPMODE::LT, CMPMODE::LE, CMPMODE::GT, CMPMODE::GE};
    constexpr CMPMODE kMode = kModes[static_cast<int>(Code) - static_cast<int>(Opcode::equal)];
    if (b.is_constant()) {
      AscendC::Compares(places_[slot], tensor(a), b.constant, kMode, kLanes, repeats_, strides(a));
    } else {
      AscendC::Compare(places_[slot], tensor(a), at(b.slot), kMode, kLanes, repeats_,
                       strides(a, b));
    }
  }

  template <Opcode Code>
  __aicore__ inline void combine_masks(int slot, int a, int b) const {
    const auto dst = at<std::uint16_t>(slot), x = at<std::uint16_t>(a), y = at<std::uint16_t>(b);
    const int words = repeats_ * kRepeatLanes / 16;
    if constexpr (Code == Opcode::mask_and) AscendC::And(dst, x, y, words);
    if constexpr (Code == Opcode::mask_or) AscendC::Or(dst, x, y, words);
  }

  __aicore__ inline void select(int slot, Source yes, Source no, int mask) const {
    using AscendC::SELMODE;
    if (no.is_constant()) {
      AscendC::Select(at(slot), places_[mask], tensor(yes), no.constant,
                      SELMODE::VSEL_TENSOR_SCALAR_MODE, kLanes, repeats_, strides(yes, no));
    } else {
      AscendC::Select(at(slot), places_[mask], tensor(yes), at(no.slot),
                      SELMODE::VSEL_TENSOR_TENSOR_MODE, kLanes, repeats_, strides(yes, no));
    }
  }

  template <Opcode Code>
  __aicore__ inline void accumulate(int slot, Source a, Source b) const {
    if constexpr (Code == Opcode::add_scaled) {
      AscendC::Axpy(at(slot), tensor(a), b.constant, kLanes, repeats_, strides(a));
    } else {
      AscendC::FusedMulAdd(at(slot), tensor(a), tensor(b, 1), kLanes, repeats_, strides(a, b));
    }
  }

  const Format* formats_;
  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer_;
  Floats constants_;
  Bytes places_[Slots::kEnd];
  Slots slots_;
  std::uint8_t repeats_ = 0;
};

}  // namespace tilewise::ascend
