#include "conflicts.h"

#include <tuple>

namespace tilewise::sim {
namespace {

constexpr int kAccessKindCount = static_cast<int>(AccessKind::read) + 1;

bool kinds_conflict_across_cores(AccessKind a, AccessKind b) {
  if (a > b) std::swap(a, b);
  if (b == AccessKind::read) return a != AccessKind::read && a != AccessKind::cache_line;
  return b != AccessKind::atomic || a != AccessKind::atomic;
}

Error make_conflict_error(MemoryAccess a, MemoryAccess b, const GlobalMemory& memory) {
  const std::string bytes = memory.describe(a.range.intersect(b.range));
  if (std::tie(a.kind, a.core) < std::tie(b.kind, b.core)) std::swap(a, b);
  const std::string description =
      concat(a.call.name, a.kind == AccessKind::read ? " reads " : " writes ", bytes);
  const std::string other = concat(b.call, " on core ", b.core);
  if (a.kind == AccessKind::cached_write || b.kind == AccessKind::cached_write) {
    return {
        Rule::cache, a.call.location, a.core,
        concat(description, ", as does ", other,
               ", with the scalar write still in its cache. Call DataCacheCleanAndInvalid before "
               "SyncAll")};
  }
  if (a.kind == AccessKind::cache_line) {
    return {
        Rule::cores, a.call.location, a.core,
        concat(a.call.name, " writes back a whole 64-byte cache line, including ", bytes,
               ", where ", other, " writes too. Give each core its own lines, or use DataCopyPad")};
  }
  return {Rule::cores, a.call.location, a.core,
          concat(description, ", which ", other, " writes with no SyncAll between them")};
}

}  // namespace

std::optional<Error> find_conflict(std::vector<MemoryAccess>& accesses,
                                   const GlobalMemory& memory) {
  std::ranges::sort(accesses, {}, [](const MemoryAccess& access) {
    return std::tuple(access.range.begin, access.kind, access.core, access.range.end,
                      access.call.location.line);
  });
  // For each access kind, the two accesses from different cores with the highest end addresses.
  std::array<std::array<const MemoryAccess*, 2>, kAccessKindCount> furthest{};
  for (const MemoryAccess& access : accesses) {
    for (const auto& candidates : furthest) {
      for (const MemoryAccess* const other : candidates) {
        if (other != nullptr && other->core != access.core && other->range.overlaps(access.range) &&
            kinds_conflict_across_cores(other->kind, access.kind)) {
          return make_conflict_error(access, *other, memory);
        }
      }
    }
    auto& [first, second] = furthest[static_cast<int>(access.kind)];
    if (first == nullptr || access.range.end > first->range.end) {
      if (first != nullptr && first->core != access.core) second = first;
      first = &access;
    } else if (first->core != access.core &&
               (second == nullptr || access.range.end > second->range.end)) {
      second = &access;
    }
  }
  return {};
}

}  // namespace tilewise::sim
