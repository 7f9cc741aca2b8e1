#include "lane_iterator.h"

#include <bit>

namespace tilewise::sim {
namespace {

using CallForm = detail::LaneSelection::CallForm;

std::array<std::uint64_t, 2> make_leading_mask(std::uint64_t lanes) {
  const auto make_word = [](std::uint64_t bits) { return bits >= 64 ? ~0ULL : (1ULL << bits) - 1; };
  return {make_word(lanes), lanes > 64 ? make_word(lanes - 64) : 0};
}

}  // namespace

LaneIterator::LaneIterator(Core& core, const detail::LaneSelection& lanes, int widest_bits)
    : core_(core),
      lanes_per_repeat_(8 * kRepeatBytes / widest_bits),
      is_counted_(lanes.form == CallForm::count) {
  ModeRegisters& modes = core.modes;
  const auto& [count, words] = lanes.mask;
  if (is_counted_) {
    lane_count_ = static_cast<std::int64_t>(count);
    check_range("count", lane_count_, 0, INT32_MAX);
    modes.counter_mode_call.reset();
    modes.mask = mask_;
    return;
  }
  if (lanes.form == CallForm::mask && words != nullptr) {
    modes.mask = {words[0], lanes_per_repeat_ > 64 ? words[1] : 0};
  } else if (lanes.form == CallForm::mask) {
    modes.mask = modes.counter_mode_call
                     ? std::array<std::uint64_t, 2>{count, 0}
                     : make_leading_mask(std::min<std::uint64_t>(count, lanes_per_repeat_));
  }
  if (modes.counter_mode_call) {
    lane_count_ = static_cast<std::int64_t>(modes.mask[0]);
    check_range("the counter mask", lane_count_, 0, INT32_MAX);
    return;
  }
  check_range("repeatTime", lanes.repeats, 0, 1 << 24);
  lane_count_ = lanes.repeats * lanes_per_repeat_;
  mask_ = modes.mask;
  mask_is_full_ = is_active(0) && get_mask_run_length(0) >= lanes_per_repeat_;
}

void LaneIterator::ignore_mask() {
  mask_ = {~0ULL, ~0ULL};
  mask_is_full_ = true;
}

int LaneIterator::get_mask_run_length(int lane) const {
  const bool active = is_active(lane);
  int length = 0;
  for (int index = lane; index < 128 && is_active(index) == active; index = lane + length) {
    const std::uint64_t word = active ? mask_[index / 64] : ~mask_[index / 64];
    length += std::countr_one(word >> index % 64);
  }
  return length;
}

Range LaneIterator::access_operand(const Operand& operand, AccessKind kind) const {
  if (operand.repeat_bits == 0 && lane_count_ > lanes_per_repeat_) {
    LaneIterator first_repeat = *this;
    first_repeat.lane_count_ = lanes_per_repeat_;
    return first_repeat.access_operand(operand, kind);
  }
  Range extent = Range::from_size(operand.tensor.address, 0);
  for_each_run({&operand, 1}, [&](std::int64_t lane, std::int64_t count) {
    extent.end = std::max(extent.end, get_byte_range(operand, lane, count).end);
  });
  core_.check_tensor(operand.tensor, operand.role, extent.size());
  for_each_run({&operand, 1}, [&](std::int64_t lane, std::int64_t count) {
    core_.access_local(get_byte_range(operand, lane, count), kind);
  });
  return extent;
}

void detail::set_mask(std::uint64_t high, std::uint64_t low) {
  begin_call("SetVectorMask").modes.mask = {low, high};
}

void detail::set_leading_mask(std::int64_t lanes) {
  begin_call("SetVectorMask").modes.mask = make_leading_mask(lanes);
}

}  // namespace tilewise::sim

void AscendC::SetMaskNorm() { sim::begin_call("SetMaskNorm").modes.counter_mode_call.reset(); }

void AscendC::SetMaskCount(sim::SourceLocation location) {
  sim::Core& core = sim::begin_call("SetMaskCount", location);
  core.modes.counter_mode_call = core.call;
}
