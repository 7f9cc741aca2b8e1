// The addressing of every vector instruction, in all three call forms.
//
// Lane indices are consecutive across repeats. Addresses are in bits, so that Compare's results,
// Select's selector and int4b_t are operands like any other.
#pragma once

#include <span>

#include "core.h"
#include "tilewise/sim/lanes.h"

namespace tilewise::sim {

struct Operand {
  const char* role;
  LocalView tensor;
  std::int64_t bits;         // Lane width.
  std::int64_t block_bits;   // Block stride.
  std::int64_t repeat_bits;  // Repeat stride.
  bool is_dense;             // Its lanes are consecutive.
  bool is_copy = false;      // A copy of defined lanes, outside the unified buffer.
};

class LaneIterator {
 public:
  /// Reads and updates the core's mask, as the instruction would.
  LaneIterator(Core& core, const detail::LaneSelection& lanes, int widest_bits);

  int get_lanes_per_repeat() const { return lanes_per_repeat_; }
  std::int64_t get_repeat_count() const { return ceil_div(lane_count_, lanes_per_repeat_); }
  /// Includes masked-off lanes.
  std::int64_t get_lane_count() const { return lane_count_; }
  bool is_counted() const { return is_counted_; }
  bool has_full_mask() const { return mask_is_full_; }
  void ignore_mask();

  Operand make_strided_operand(const char* role, const detail::StridedView& tensor,
                               int bits) const {
    if (is_counted_) return make_packed_operand(role, tensor.tensor, bits);
    check_range("a block stride", tensor.block_stride, 0, UINT16_MAX);
    check_range("a repeat stride", tensor.repeat_stride, 0, UINT16_MAX);
    const std::int64_t repeat_bits = tensor.repeat_stride * kBlockBits;
    const bool is_dense = tensor.block_stride == 1 && (repeat_bits == lanes_per_repeat_ * bits ||
                                                       lane_count_ <= lanes_per_repeat_);
    return {role, tensor.tensor, bits, tensor.block_stride * kBlockBits, repeat_bits, is_dense};
  }

  /// An operand with contiguous lanes. Unless `advances`, every repeat starts at the same address.
  Operand make_packed_operand(const char* role, const LocalView& tensor, int bits,
                              bool advances = true) const {
    return {role, tensor, bits, kBlockBits, advances ? lanes_per_repeat_ * bits : 0, advances};
  }

  std::uint64_t get_bit_address(const Operand& operand, std::int64_t lane) const {
    const std::int64_t start = std::int64_t{operand.tensor.address} * 8;
    if (operand.is_dense) return start + lane * operand.bits;
    const std::int64_t repeat_offset = lane % lanes_per_repeat_ * operand.bits;
    return start + lane / lanes_per_repeat_ * operand.repeat_bits +
           repeat_offset / kBlockBits * operand.block_bits + repeat_offset % kBlockBits;
  }

  /// The bytes that hold `count` consecutive lanes from `lane`.
  Range get_byte_range(const Operand& operand, std::int64_t lane, std::int64_t count) const {
    const std::uint64_t bit = get_bit_address(operand, lane);
    return {bit / 8, (bit + count * operand.bits + 7) / 8};
  }

  /// Calls visit(first lane, count) on the active lanes, in runs consecutive in every operand.
  template <class Visitor>
  void for_each_run(std::span<const Operand> operands, Visitor visit) const {
    bool is_dense = mask_is_full_;
    int max_run_length = lanes_per_repeat_;
    for (const Operand& operand : operands) {
      is_dense &= operand.is_dense;
      if (operand.block_bits != kBlockBits)
        max_run_length = std::min<int>(max_run_length, kBlockBits / operand.bits);
    }
    if (is_dense) return lane_count_ > 0 ? visit(std::int64_t{0}, lane_count_) : void();
    for (std::int64_t lane = 0; lane < lane_count_;) {
      const int first = static_cast<int>(lane % lanes_per_repeat_);
      const std::int64_t length =
          std::min<std::int64_t>({get_mask_run_length(first),
                                  max_run_length - first % max_run_length, lane_count_ - lane});
      if (is_active(first)) visit(lane, length);
      lane += length;
    }
  }

  template <class Visitor>
  void for_each_lane(Visitor visit) const {
    for_each_run({}, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t lane = first; lane < first + count; ++lane) visit(lane);
    });
  }

  /// Checks an operand's state, alignment and bounds, and its races. Returns its extent.
  Range access_operand(const Operand& operand, AccessKind kind) const;

 private:
  static constexpr int kBlockBits = 8 * kBlockBytes;

  bool is_active(int lane) const { return (mask_[lane / 64] >> lane % 64 & 1) != 0; }
  /// The number of consecutive lanes from `lane` with the same mask bit.
  int get_mask_run_length(int lane) const;

  Core& core_;
  int lanes_per_repeat_;
  std::int64_t lane_count_;
  std::array<std::uint64_t, 2> mask_{~0ULL, ~0ULL};
  bool mask_is_full_ = true;
  bool is_counted_;
};

}  // namespace tilewise::sim
