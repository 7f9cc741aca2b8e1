// Copies between global memory and the unified buffer, and the modes that change them.
#pragma once

#include "tilewise/sim/tensor.h"

namespace tilewise::sim::detail {

enum class LengthUnit { elements, blocks, bytes };

/// The shape of a copy, with each field's value before truncation.
struct CopyDescriptor {
  LengthUnit unit;
  int field_bits;
  std::int64_t row_count;
  std::int64_t row_length;
  std::int64_t source_gap;
  std::int64_t destination_gap;
};

constexpr CopyDescriptor make_contiguous_copy(std::uint32_t elements) {
  return {LengthUnit::elements, 32, 1, elements, 0, 0};
}

template <class Field>
struct CopyParams {
  NarrowField<std::uint16_t> blockCount;
  NarrowField<Field> blockLen;
  union {
    NarrowField<Field> srcStride;
    NarrowField<Field> srcGap;
  };
  union {
    NarrowField<Field> dstStride;
    NarrowField<Field> dstGap;
  };

  constexpr CopyParams() : CopyParams(1, 0, 0, 0) {}
  constexpr CopyParams(NarrowField<std::uint16_t> count, NarrowField<Field> length,
                       NarrowField<Field> source, NarrowField<Field> destination)
      : blockCount(count), blockLen(length), srcStride(source), dstStride(destination) {}

  CopyDescriptor make_descriptor(LengthUnit unit) const {
    return {unit,
            kBitWidth<Field>,
            blockCount.raw_value,
            blockLen.raw_value,
            srcStride.raw_value,
            dstStride.raw_value};
  }
};

struct Padding {
  bool is_set = false;
  std::int64_t left = 0;  // In elements.
  std::int64_t right = 0;
  std::uint64_t value = 0;
};

enum class AtomicOp { none, sum, max, min };

void copy(const LocalView& dst, const GlobalView& src, const CopyDescriptor& descriptor,
          SourceLocation location, const Padding& padding = {});
void copy(const GlobalView& dst, const LocalView& src, const CopyDescriptor& descriptor,
          SourceLocation location);
void copy(const LocalView& dst, const LocalView& src, const CopyDescriptor& descriptor,
          SourceLocation location);
void fill(const GlobalView& dst, std::uint64_t count, std::uint64_t value, SourceLocation location);
void set_atomic(AtomicOp op, ElementType type, SourceLocation location);
void set_pad_value(std::uint64_t value);

}  // namespace tilewise::sim::detail

namespace AscendC {

// The length of a braced initializer selects between these two in overload resolution.
struct DataCopyParams : sim::detail::CopyParams<std::uint16_t> {
  using Field = sim::NarrowField<std::uint16_t>;

  constexpr DataCopyParams() = default;
  constexpr DataCopyParams(Field count, Field length, Field source, Field destination)
      : CopyParams(count, length, source, destination) {}
};

struct DataCopyExtParams : sim::detail::CopyParams<std::uint32_t> {
  using Field = sim::NarrowField<std::uint32_t>;

  constexpr DataCopyExtParams() = default;
  constexpr DataCopyExtParams(sim::NarrowField<std::uint16_t> count, Field length, Field source,
                              Field destination, std::uint32_t reserved)
      : CopyParams(count, length, source, destination), rsv(reserved) {}

  std::uint32_t rsv = 0;
};

template <class T>
struct DataCopyPadExtParams {
  using Field = sim::NarrowField<std::uint8_t>;

  constexpr DataCopyPadExtParams() = default;
  constexpr DataCopyPadExtParams(bool pad, Field left, Field right, T value)
      : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}

  sim::detail::Padding get_padding() const {
    return {isPad, leftPadding.raw_value, rightPadding.raw_value, sim::to_bits(paddingValue)};
  }

  bool isPad = false;
  Field leftPadding = 0;
  Field rightPadding = 0;
  T paddingValue{};
};

using DataCopyPadParams = DataCopyPadExtParams<std::uint64_t>;

#define TILEWISE_SIM_COPY(To, From)                                                             \
  template <class T>                                                                            \
  void DataCopy(const To<T>& dst, const From<T>& src, std::uint32_t count,                      \
                TILEWISE_SIM_LOCATION) {                                                        \
    sim::detail::copy(dst.get_view(), src.get_view(), sim::detail::make_contiguous_copy(count), \
                      location);                                                                \
  }                                                                                             \
  template <class T>                                                                            \
  void DataCopy(const To<T>& dst, const From<T>& src, const DataCopyParams& params,             \
                TILEWISE_SIM_LOCATION) {                                                        \
    sim::detail::copy(dst.get_view(), src.get_view(),                                           \
                      params.make_descriptor(sim::detail::LengthUnit::blocks), location);       \
  }
TILEWISE_SIM_COPY(LocalTensor, GlobalTensor)
TILEWISE_SIM_COPY(GlobalTensor, LocalTensor)
TILEWISE_SIM_COPY(LocalTensor, LocalTensor)
#undef TILEWISE_SIM_COPY

#define TILEWISE_SIM_COPY_PAD(Params, PadParams)                                                \
  template <class T>                                                                            \
  void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params, \
                   const PadParams& pad, TILEWISE_SIM_LOCATION) {                               \
    sim::detail::copy(dst.get_view(), src.get_view(),                                           \
                      params.make_descriptor(sim::detail::LengthUnit::bytes), location,         \
                      pad.get_padding());                                                       \
  }                                                                                             \
  template <class T>                                                                            \
  void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& params, \
                   TILEWISE_SIM_LOCATION) {                                                     \
    sim::detail::copy(dst.get_view(), src.get_view(),                                           \
                      params.make_descriptor(sim::detail::LengthUnit::bytes), location);        \
  }
TILEWISE_SIM_COPY_PAD(DataCopyParams, DataCopyPadParams)
TILEWISE_SIM_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
#undef TILEWISE_SIM_COPY_PAD

template <class T, TPosition = TPosition::VECIN>
void SetPadValue(T value) {
  sim::detail::set_pad_value(sim::to_bits(value));
}

template <class T>
void Fill(const GlobalTensor<T>& dst, std::uint64_t count, T value, TILEWISE_SIM_LOCATION) {
  sim::detail::fill(dst.get_view(), count, sim::to_bits(value), location);
}

template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, std::uint64_t count, T value,
                      TILEWISE_SIM_LOCATION) {
  Fill(dst, count, value, location);
}

#define TILEWISE_SIM_ATOMIC(Name, op)                                                         \
  template <class T>                                                                          \
  void Name(TILEWISE_SIM_LOCATION) {                                                          \
    sim::detail::set_atomic(sim::detail::AtomicOp::op, sim::get_element_type<T>(), location); \
  }
TILEWISE_SIM_ATOMIC(SetAtomicAdd, sum)
TILEWISE_SIM_ATOMIC(SetAtomicMax, max)
TILEWISE_SIM_ATOMIC(SetAtomicMin, min)
#undef TILEWISE_SIM_ATOMIC

void SetAtomicNone();
inline void DisableDmaAtomic() { SetAtomicNone(); }

}  // namespace AscendC
