// Which place in the core's buffer holds each live value of a formula.
#pragma once

#include "tilewise/ascend/plan.h"

namespace tilewise::ascend {

/// Slots are numbered: each operand's place in the input queue's buffer, then each one's in the
/// output queue's, then scratch tiles, then masks.
class Slots {
 public:
  static constexpr int kNone = -1;
  static constexpr int kFirstOutput = kMaxTileOperands;
  static constexpr int kFirstScratch = 2 * kMaxTileOperands;
  static constexpr int kFirstMask = kFirstScratch + 64;
  static constexpr int kEnd = kFirstMask + 32;

  /// Begins a run of the formula. Every run issues the same instructions.
  __aicore__ inline void restart() { made_ = scratch_tiles_ = mask_tiles_ = 0; }

  __aicore__ inline int take_input(int operand) { return take(operand, 0); }

  __aicore__ inline int take_tile() {
    ++made_;
    for (int k = 0; k < kMaxTileOperands; ++k) {
      if (goals_[k] == made_) return take(kFirstOutput + k, made_);
    }
    return take(first_free(kFirstScratch, kFirstMask, scratch_tiles_), made_);
  }

  __aicore__ inline int take_mask() { return take(first_free(kFirstMask, kEnd, mask_tiles_), 0); }

  __aicore__ inline void hold(int slot) { ++holders_[slot]; }
  __aicore__ inline void release(int slot) { --holders_[slot]; }
  __aicore__ inline bool is_free(int slot) const { return slot != kNone && holders_[slot] == 0; }

  /// Notes that a value became this output, so that later runs make it in the output's place.
  __aicore__ inline void aim(int slot, int operand) { goals_[operand] = births_[slot]; }

  __aicore__ inline int scratch_tiles() const { return scratch_tiles_; }
  __aicore__ inline int mask_tiles() const { return mask_tiles_; }
  __aicore__ inline bool overflowed() const { return overflowed_; }

 private:
  __aicore__ inline int take(int slot, int birth) {
    hold(slot);
    births_[slot] = birth;
    return slot;
  }

  __aicore__ inline int first_free(int first, int end, int& used) {
    int slot = first;
    while (slot < end - 1 && !is_free(slot)) ++slot;
    overflowed_ = overflowed_ || !is_free(slot);
    if (slot - first >= used) used = slot - first + 1;
    return slot;
  }

  int holders_[kEnd] = {};
  int births_[kEnd] = {};  // A value is known by its number in the run, from 1.
  int goals_[kMaxTileOperands] = {};
  int made_ = 0;
  int scratch_tiles_ = 0;
  int mask_tiles_ = 0;
  bool overflowed_ = false;
};

}  // namespace tilewise::ascend
