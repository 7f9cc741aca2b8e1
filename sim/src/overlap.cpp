#include "overlap.h"

#include <unordered_map>

namespace tilewise::sim {
namespace {

using detail::Op;

bool have_same_lanes(const Operand& a, const Operand& b) {
  return a.tensor.address == b.tensor.address && a.bits == b.bits && a.block_bits == b.block_bits &&
         (a.repeat_bits == b.repeat_bits || (a.is_dense && b.is_dense));
}

bool may_accumulate(Op op) { return op <= Op::sub_relu && op != Op::div; }

[[noreturn]] void fail_overlap(const Core& core, const Operand& source, std::uint64_t address,
                               const char* constraint) {
  fail(Rule::overlap, "reads its ", source.role, " where it also writes, at ",
       core.buffers.describe(Range::from_size(address, 1)), ". ", constraint);
}

void check_counted_cast(const Core& core, const LaneIterator& iterator, const Operand& dst,
                        const Operand& source) {
  const Range dst_range = iterator.get_byte_range(dst, 0, iterator.get_lane_count());
  const Range src_range = iterator.get_byte_range(source, 0, iterator.get_lane_count());
  const bool widens = dst.bits > source.bits;
  if (dst_range.begin == src_range.begin) {
    if (widens) fail_overlap(core, source, dst_range.begin, "It cannot widen in place");
  } else if (!(widens && src_range.begin >= dst_range.begin + dst_range.size() / 2) &&
             (dst_range.begin < src_range.begin ? dst_range : src_range).size() > kRepeatBytes) {
    fail_overlap(
        core, source, std::max(dst_range.begin, src_range.begin),
        "The source must start at the destination's address or, when widening, in its upper half");
  }
}

}  // namespace

bool check_overlap(const Core& core, const LaneIterator& iterator,
                   const detail::Instruction& instruction, const Operand& dst,
                   const Operand& source, bool is_second_source) {
  if (have_same_lanes(dst, source) && dst.is_dense) return false;
  if (instruction.op == Op::cast && iterator.is_counted()) {
    check_counted_cast(core, iterator, dst, source);
    return true;
  }
  const bool accumulates = is_second_source && may_accumulate(instruction.op) &&
                           (dst.repeat_bits == 0 || source.repeat_bits == 0);
  // A result of another width cannot coincide with its source, so it only has to start there.
  const bool resizes_in_place =
      dst.bits < source.bits && dst.tensor.address == source.tensor.address;

  std::unordered_map<std::uint64_t, std::int64_t> first_writers;
  iterator.for_each_lane([&](std::int64_t lane) {
    const Range bytes = iterator.get_byte_range(dst, lane, 1);
    for (std::uint64_t address = bytes.begin; address < bytes.end; ++address)
      first_writers.try_emplace(address, lane);
  });
  const int lanes_per_repeat = iterator.get_lanes_per_repeat();
  iterator.for_each_lane([&](std::int64_t lane) {
    const std::uint64_t address = iterator.get_bit_address(source, lane) / 8;
    const auto found = first_writers.find(address);
    if (found == first_writers.end() || (found->second == lane && dst.bits == source.bits)) return;
    if (found->second / lanes_per_repeat < lane / lanes_per_repeat && !accumulates) {
      fail_overlap(core, source, address, "No repeat may read what an earlier one wrote");
    }
    if (found->second / lanes_per_repeat == lane / lanes_per_repeat && !resizes_in_place) {
      fail_overlap(core, source, address, "Within a repeat they must be identical or disjoint");
    }
  });
  return resizes_in_place;
}

}  // namespace tilewise::sim
