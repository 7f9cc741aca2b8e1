// Instructions that move elements from one lane to another.
#pragma once

#include "tilewise/sim/lanes.h"

namespace AscendC {

struct BrcbRepeatParams {
  using Field = sim::NarrowField<std::uint16_t>;

  constexpr BrcbRepeatParams() = default;
  constexpr BrcbRepeatParams(Field block_stride, Field repeat_stride)
      : dstBlkStride(block_stride), dstRepStride(repeat_stride) {}

  std::uint16_t dstBlkStride = 1;
  std::uint16_t dstRepStride = 8;
};

struct GatherMaskParams {
  using Byte = sim::NarrowField<std::uint8_t>;
  using Word = sim::NarrowField<std::uint16_t>;

  constexpr GatherMaskParams() = default;
  constexpr GatherMaskParams(Byte block_stride, Word repeats, Word source_stride,
                             Byte pattern_stride)
      : src0BlockStride(block_stride),
        repeatTimes(repeats),
        src0RepeatStride(source_stride),
        src1RepeatStride(pattern_stride) {}

  std::uint8_t src0BlockStride = 1;
  std::uint16_t repeatTimes = 0;
  std::uint16_t src0RepeatStride = 8;
  std::uint8_t src1RepeatStride = 8;
};

}  // namespace AscendC

namespace tilewise::sim::detail {

/// A bit mask tensor, or the id of a built-in pattern.
struct GatherPattern {
  LocalView bits;
  int builtin_id = 0;

  template <class T>
  GatherPattern(const AscendC::LocalTensor<T>& tensor) : bits(tensor.get_view()) {}
  GatherPattern(int id) : builtin_id(id) {}
};

void broadcast_blocks(const StridedView& dst, const LocalView& src, std::int64_t repeats,
                      SourceLocation location);
void gather(const StridedView& dst, const LocalView& src, const LocalView& offsets,
            std::int64_t base, const LaneSelection& lanes, SourceLocation location);
std::uint64_t gather_mask(const LocalView& dst, const LocalView& src, const GatherPattern& pattern,
                          bool counter_mode, std::int64_t count,
                          const AscendC::GatherMaskParams& params, SourceLocation location);

}  // namespace tilewise::sim::detail

namespace AscendC {

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, sim::detail::RepeatCount repeats,
          const BrcbRepeatParams& params, TILEWISE_SIM_LOCATION) {
  sim::detail::broadcast_blocks({dst.get_view(), params.dstBlkStride, params.dstRepStride},
                                src.get_view(), repeats.raw_value, location);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<std::uint32_t>& offsets, std::uint32_t base, std::uint32_t count,
            TILEWISE_SIM_LOCATION) {
  sim::detail::gather({dst.get_view()}, src.get_view(), offsets.get_view(), base,
                      sim::detail::make_count_lanes(count), location);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<std::uint32_t>& offsets, std::uint32_t base,
            sim::detail::MaskArgument mask, sim::detail::RepeatCount repeats,
            std::uint16_t dstRepStride, TILEWISE_SIM_LOCATION) {
  sim::detail::gather({dst.get_view(), 1, dstRepStride}, src.get_view(), offsets.get_view(), base,
                      sim::detail::make_mask_lanes(mask, repeats.raw_value), location);
}

template <class T, class = void>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                const sim::detail::GatherPattern& pattern, bool counterMode, std::uint32_t mask,
                const GatherMaskParams& params, std::uint64_t& gathered_count,
                TILEWISE_SIM_LOCATION) {
  gathered_count = sim::detail::gather_mask(dst.get_view(), src.get_view(), pattern, counterMode,
                                            mask, params, location);
}

}  // namespace AscendC
