#include "data_cache.h"

namespace tilewise::sim {
namespace {

constexpr std::uint64_t kCacheLineBytes = 64;
constexpr std::size_t kCacheLineCount = 256;  // Assumed. A larger cache only delays eviction.

std::uint64_t get_byte_mask(Range range, std::uint64_t line) {
  const std::uint64_t first = std::max(range.begin, line) - line;
  const std::uint64_t end = std::min(range.end - line, kCacheLineBytes);
  return ~std::uint64_t{0} >> (kCacheLineBytes - (end - first)) << first;
}

}  // namespace

Range DataCache::record_scalar_access(Range range, Range region, bool is_write) {
  // On a device an allocation starts on a line, whatever its host address.
  const std::uint64_t first = range.begin - (range.begin - region.begin) % kCacheLineBytes;
  std::uint64_t start = first;
  for (; start < range.end; start += kCacheLineBytes) {
    const auto [found, inserted] =
        lines_.try_emplace(start, Line{std::min(start + kCacheLineBytes, region.end)});
    Line& line = found->second;
    const std::uint64_t byte_mask = get_byte_mask(range, start);
    if (is_write) line.dirty_mask |= byte_mask, line.last_write = current_core->call;
    if ((line.stale_mask & (is_write ? ~line.dirty_mask : byte_mask & ~line.dirty_mask)) != 0) {
      fail(Rule::cache, is_write ? "writes " : "reads ", memory_.describe(range),
           " through a cache line that is older than ", line.invalidating_call,
           ". Call DataCacheCleanAndInvalid between them");
    }
    if (inserted) eviction_queue_.push_back(start);
    if (eviction_queue_.size() > kCacheLineCount)
      lines_.erase(eviction_queue_.front()), eviction_queue_.pop_front();
  }
  return {first, std::min(start, region.end)};
}

void DataCache::record_uncached_access(Range range, bool is_write, Call call) {
  auto found = lines_.upper_bound(range.begin - kCacheLineBytes);
  for (; found != lines_.end() && found->first < range.end; ++found) {
    auto& [start, line] = *found;
    if (line.end <= range.begin) continue;
    const std::uint64_t byte_mask = get_byte_mask(range, start);
    if (is_write ? line.dirty_mask != 0 : (line.dirty_mask & byte_mask) != 0) {
      fail(Rule::cache, is_write ? "writes " : "reads ", memory_.describe(range), " while ",
           line.last_write, " is still in a cache line for ", memory_.describe({start, line.end}),
           ". Call DataCacheCleanAndInvalid between them");
    }
    if (is_write) line.stale_mask |= byte_mask, line.invalidating_call = call;
  }
}

void DataCache::flush(std::uint64_t address) {
  const auto next_line = lines_.upper_bound(address);
  if (next_line != lines_.begin() && address < std::prev(next_line)->second.end)
    lines_.erase(std::prev(next_line));
}

void DataCache::export_dirty_lines(std::vector<MemoryAccess>& accesses, int core) const {
  for (const auto& [start, line] : lines_) {
    if (line.dirty_mask == 0) continue;
    accesses.push_back({{start, line.end}, AccessKind::cache_line, core, line.last_write});
    for (std::uint64_t i = 0; i < kCacheLineBytes; ++i) {
      if ((line.dirty_mask >> i & 1) != 0) {
        accesses.push_back(
            {Range::from_size(start + i, 1), AccessKind::cached_write, core, line.last_write});
      }
    }
  }
}

}  // namespace tilewise::sim
