// Brcb, Gather and GatherMask.
#include "tilewise/sim/gather.h"

#include "elements.h"
#include "lane_iterator.h"

namespace tilewise::sim::detail {
namespace {

constexpr int kBlocksPerRepeat = kRepeatBytes / kBlockBytes;
constexpr int kGatherElementsPerCycle = 5;

bool builtin_pattern_selects(int pattern, std::int64_t lane) {
  if (pattern <= 2) return lane % 2 == pattern - 1;
  return pattern == 7 || lane % 4 == pattern - 3;
}

}  // namespace

void broadcast_blocks(const StridedView& dst, const LocalView& src, std::int64_t repeats,
                      SourceLocation location) {
  Core& core = issue(Pipe::v, "Brcb", location);
  kCopyableTypes.check_supported(src.type);
  check_fits("repeatTime", repeats, 8);
  const int element_bytes = src.bits / 8;
  const Range src_range = core.access_tensor(
      src, "source", repeats * kBlocksPerRepeat * element_bytes, AccessKind::read);
  for (std::int64_t i = 0; i < repeats * kBlocksPerRepeat; ++i) {
    const std::int64_t offset =
        (i / kBlocksPerRepeat * dst.repeat_stride + i % kBlocksPerRepeat * dst.block_stride) *
        kBlockBytes;
    const Range block = Range::from_size(dst.tensor.address + offset, kBlockBytes);
    core.check_tensor(dst.tensor, "destination", offset + kBlockBytes);
    if (block.overlaps(src_range))
      fail(Rule::overlap, "writes its own source, at ", core.buffers.describe(block));
    core.access_local(block, AccessKind::write);
    for (int block_offset = 0; block_offset < kBlockBytes; block_offset += element_bytes)
      core.local_memory.move_bytes(block.begin + block_offset, src_range.begin + i * element_bytes,
                                   element_bytes);
  }
  core.add_cycles(repeats);
}

void gather(const StridedView& dst, const LocalView& src, const LocalView& offsets,
            std::int64_t base, const LaneSelection& lanes, SourceLocation location) {
  Core& core = issue(Pipe::v, "Gather", location);
  kCopyableTypes.check_supported(src.type);
  check_fits("repeatTime", lanes.repeats, 8);
  const LaneIterator iterator(core, lanes, src.bits);
  const Operand dst_operand = iterator.make_strided_operand("destination", dst, src.bits);
  const Operand offsets_operand = iterator.make_packed_operand("offset tensor", offsets, 32);
  iterator.access_operand(offsets_operand, AccessKind::read);
  iterator.access_operand(dst_operand, AccessKind::write);
  const int element_bytes = src.bits / 8;
  std::vector<bool> is_block_recorded(ceil_div(src.bytes, kBlockBytes));
  iterator.for_each_lane([&](std::int64_t lane) {
    const Range offset_range = iterator.get_byte_range(offsets_operand, lane, 1);
    const Range dst_range = iterator.get_byte_range(dst_operand, lane, 1);
    if (!core.local_memory.is_defined(offset_range))
      return core.local_memory.set_defined(dst_range, false);
    const std::int64_t offset =
        base + read<std::uint32_t>(core.local_memory.get_pointer(offset_range.begin));
    if (offset % element_bytes != 0) {
      fail(Rule::alignment, "is given the byte offset ", offset, " in lane ", lane,
           ", which must be a multiple of ", element_bytes);
    }
    core.check_tensor(src, "source", offset + element_bytes);
    if (!is_block_recorded[offset / kBlockBytes])
      core.access_local(Range::from_size(src.address + offset, element_bytes), AccessKind::read);
    is_block_recorded[offset / kBlockBytes] = true;
    core.local_memory.move_bytes(dst_range.begin, src.address + offset, element_bytes);
  });
  core.add_cycles(ceil_div(iterator.get_lane_count(), kGatherElementsPerCycle));
}

std::uint64_t gather_mask(const LocalView& dst, const LocalView& src, const GatherPattern& pattern,
                          bool counter_mode, std::int64_t count,
                          const AscendC::GatherMaskParams& params, SourceLocation location) {
  Core& core = issue(Pipe::v, "GatherMask", location);
  kCopyableTypes.check_supported(src.type);
  const bool is_builtin = pattern.bits.type == ElementType::other;
  if (is_builtin) {
    check_range("the pattern", pattern.builtin_id, 1, 7);
  } else if (pattern.bits.type != (src.bits == 16 ? ElementType::u16 : ElementType::u32)) {
    fail(Rule::type, "needs an unsigned pattern as wide as ", src.type, ", not ",
         pattern.bits.type);
  }
  const int element_bytes = src.bits / 8;
  const std::int64_t lanes = counter_mode ? count : kRepeatBytes / element_bytes;
  std::int64_t gathered_count = 0;
  for (std::int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
    const std::int64_t bits_offset = repeat * params.src1RepeatStride * kBlockBytes;
    const std::uint64_t bits = pattern.bits.address + bits_offset;
    if (!is_builtin) {
      core.check_tensor(pattern.bits, "pattern", bits_offset + ceil_div(lanes, 8));
      core.access_local(Range::from_size(bits, ceil_div(lanes, 8)), AccessKind::read);
    }
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t block = repeat * params.src0RepeatStride +
                                 lane * element_bytes / kBlockBytes * params.src0BlockStride;
      const std::int64_t offset = block * kBlockBytes + lane * element_bytes % kBlockBytes;
      core.check_tensor(src, "source", offset + element_bytes);
      if (offset % kBlockBytes == 0) {
        core.access_local(
            Range::from_size(src.address + offset,
                             std::min<std::int64_t>(kBlockBytes, (lanes - lane) * element_bytes)),
            AccessKind::read);
      }
      if (!is_builtin && core.local_memory.get_undefined_bits(8 * bits + lane, 1) != 0) {
        core.check_defined(Range::from_size(bits + lane / 8, 1), "reads the pattern from");
      }
      if (is_builtin
              ? builtin_pattern_selects(pattern.builtin_id, lane)
              : (read<std::uint8_t>(core.local_memory.get_pointer(bits), lane / 8) >> lane % 8 &
                 1) != 0) {
        core.check_tensor(dst, "destination", ++gathered_count * element_bytes);
        core.local_memory.move_bytes(dst.address + (gathered_count - 1) * element_bytes,
                                     src.address + offset, element_bytes);
      }
    }
  }
  core.access_local(Range::from_size(dst.address, gathered_count * element_bytes),
                    AccessKind::write);
  core.add_cycles(params.repeatTimes * ceil_div(lanes * element_bytes, kRepeatBytes));
  return gathered_count;
}

}  // namespace tilewise::sim::detail
