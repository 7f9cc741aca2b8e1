#include "engines/ascend/allocation.h"

#include <algorithm>

namespace tilewise::ascend {
namespace {

/// The tiles of one region.
class TilePool {
 public:
  /// Returns the first tile that is free at time `begin`, and reserves it until time `end`.
  int allocate(std::size_t begin, std::size_t end) {
    auto tile = std::ranges::find_if(free_times_, [&](std::size_t time) { return time <= begin; });
    if (tile == free_times_.end()) tile = free_times_.emplace(tile);
    *tile = end;
    return static_cast<int>(tile - free_times_.begin());
  }

  int get_tile_count() const { return static_cast<int>(free_times_.size()); }

 private:
  std::vector<std::size_t> free_times_;
};

/// An instruction may write where it reads, except that a Cast cannot widen in place.
bool can_run_in_place(Mnemonic mnemonic) {
  return mnemonic != Mnemonic::widen_float16 && mnemonic != Mnemonic::widen_bfloat16;
}

/// For each buffer, the index of the first instruction that may write another value over it.
std::vector<std::size_t> find_free_times(const VirtualCode& code) {
  std::vector<std::size_t> free_times(code.buffers.size());
  for (std::size_t time = 0; time < code.instructions.size(); ++time) {
    const VirtualInstruction& instruction = code.instructions[time];
    for (const auto& source : instruction.sources) {
      if (source) free_times[*source] = can_run_in_place(instruction.mnemonic) ? time : time + 1;
    }
  }
  return free_times;
}

}  // namespace

TileCounts assign_buffers(VirtualCode& code) {
  const std::vector<std::size_t> free_times = find_free_times(code);
  std::vector<bool> is_assigned(code.buffers.size());  // A multiply-add writes its buffer again.
  TilePool scratch_tiles;
  TilePool masks;
  for (std::size_t time = 0; time < code.instructions.size(); ++time) {
    const BufferId id = code.instructions[time].destination;
    if (is_assigned[id]) continue;
    is_assigned[id] = true;
    auto& [region, index] = code.buffers[id];
    if (region == Region::scratch) index = scratch_tiles.allocate(time, free_times[id]);
    if (region == Region::mask) index = masks.allocate(time, free_times[id]);
  }
  return {scratch_tiles.get_tile_count(), masks.get_tile_count()};
}

}  // namespace tilewise::ascend
