// The three call forms of a vector instruction, which select its active lanes and their addresses.
#pragma once

#include "tilewise/sim/tensor.h"

namespace tilewise::sim::detail {

/// A mask argument: a number of lanes, or two words of bits.
struct MaskArgument {
  std::uint64_t count = 0;
  const std::uint64_t* words = nullptr;

  template <class Integer, EnableIfInteger<Integer> = 0>
  MaskArgument(Integer lanes) : count(static_cast<std::uint64_t>(lanes)) {}
  MaskArgument(const std::uint64_t* bits) : words(bits) {}
};

using RepeatCount = NarrowField<std::uint8_t>;

struct LaneSelection {
  enum class CallForm : std::uint8_t { count, mask, core_mask };

  CallForm form;
  MaskArgument mask;
  std::int64_t repeats;
};

template <bool IsSetMask = true>
LaneSelection make_count_lanes(std::int64_t count) {
  return {IsSetMask ? LaneSelection::CallForm::count : LaneSelection::CallForm::core_mask, count,
          1};
}

template <bool IsSetMask = true>
LaneSelection make_mask_lanes(MaskArgument mask, std::int64_t repeats) {
  return {IsSetMask ? LaneSelection::CallForm::mask : LaneSelection::CallForm::core_mask, mask,
          repeats};
}

/// A tensor and its start-to-start strides, in blocks. The count form ignores the strides.
struct StridedView {
  LocalView tensor;
  std::int64_t block_stride = 1;
  std::int64_t repeat_stride = 8;
};

void set_mask(std::uint64_t high, std::uint64_t low);
void set_leading_mask(std::int64_t lanes);

}  // namespace tilewise::sim::detail

namespace AscendC {

struct UnaryRepeatParams {
  using Block = sim::NarrowField<std::uint16_t>;
  using Repeat = sim::NarrowField<std::uint8_t>;

  constexpr UnaryRepeatParams() = default;
  constexpr UnaryRepeatParams(Block dstBlk, Block srcBlk, Repeat dstRep, Repeat srcRep)
      : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep) {}

  std::uint16_t dstBlkStride = 1;
  std::uint16_t srcBlkStride = 1;
  std::uint8_t dstRepStride = 8;
  std::uint8_t srcRepStride = 8;
};

struct BinaryRepeatParams {
  using Field = sim::NarrowField<std::uint8_t>;

  constexpr BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(Field dstBlk, Field src0Blk, Field src1Blk, Field dstRep,
                               Field src0Rep, Field src1Rep)
      : dstBlkStride(dstBlk),
        src0BlkStride(src0Blk),
        src1BlkStride(src1Blk),
        dstRepStride(dstRep),
        src0RepStride(src0Rep),
        src1RepStride(src1Rep) {}

  std::uint8_t dstBlkStride = 1;
  std::uint8_t src0BlkStride = 1;
  std::uint8_t src1BlkStride = 1;
  std::uint8_t dstRepStride = 8;
  std::uint8_t src0RepStride = 8;
  std::uint8_t src1RepStride = 8;
};

struct CopyRepeatParams {
  using Field = sim::NarrowField<std::uint16_t>;

  constexpr CopyRepeatParams() = default;
  constexpr CopyRepeatParams(Field dstBlk, Field srcBlk, Field dstRep, Field srcRep)
      : dstStride(dstBlk), srcStride(srcBlk), dstRepeatSize(dstRep), srcRepeatSize(srcRep) {}

  std::uint16_t dstStride = 0;
  std::uint16_t srcStride = 0;
  std::uint16_t dstRepeatSize = 8;
  std::uint16_t srcRepeatSize = 8;
};

enum class MaskMode : std::uint8_t { NORMAL, COUNTER };

void SetMaskNorm();
void SetMaskCount(TILEWISE_SIM_LOCATION);
inline void ResetMask() { sim::detail::set_mask(~0ULL, ~0ULL); }

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(std::uint64_t high, std::uint64_t low) {
  sim::detail::set_mask(high, low);
}

template <class T, MaskMode Mode = MaskMode::NORMAL>
void SetVectorMask(std::int32_t lanes) {
  if (Mode == MaskMode::COUNTER) return sim::detail::set_mask(0, lanes);
  sim::detail::set_leading_mask(lanes);
}

}  // namespace AscendC
