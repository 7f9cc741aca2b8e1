#include "global_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "local_memory.h"
#include "tikicpulib.h"

namespace tilewise::sim {
namespace {

// Reserved address space, so that a report can attribute an out-of-bounds access to its allocation.
constexpr std::uint64_t kGuardBytes = std::uint64_t{256} << 20;
constexpr int kCanaryByte = 0xa5;

std::int64_t get_page_size() { return sysconf(_SC_PAGESIZE); }

Range get_page_range(Range range) {
  return {range.begin - range.begin % get_page_size(),
          static_cast<std::uint64_t>(round_up(range.end, get_page_size()))};
}

bool is_mapped(Range range) {
  const Range pages = get_page_range(range);
  return msync(to_host_pointer(pages.begin), pages.size(), MS_ASYNC) == 0;
}

class RegionRegistry {
 public:
  std::uint64_t add(Region region) {
    const std::lock_guard lock(mutex_);
    region.id = ++last_id_;
    regions_.push_back(region);
    return region.id;
  }

  template <class Predicate>
  std::optional<Region> remove(Predicate predicate) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(regions_, predicate);
    if (found == regions_.end()) return {};
    const Region region = *found;
    regions_.erase(found);
    return region;
  }

  std::vector<Region> get_regions() {
    const std::lock_guard lock(mutex_);
    return regions_;
  }

 private:
  std::mutex mutex_;
  std::vector<Region> regions_;
  std::uint64_t last_id_ = 0;
};

RegionRegistry& get_registry() {
  static auto* const instance =
      new RegionRegistry;  // Never destroyed, since statics may call GmFree.
  return *instance;
}

}  // namespace

Borrowed::Borrowed(const void* data, std::size_t bytes, SourceLocation location) {
  const Range range = Range::from_size(reinterpret_cast<std::uintptr_t>(data), bytes);
  id_ = get_registry().add({range, {range.begin, range.end + 1}, {"Borrowed", location}});
}

Borrowed::~Borrowed() {
  get_registry().remove([&](const Region& region) { return region.id == id_; });
}

GlobalMemory::GlobalMemory(std::span<const void* const> arguments)
    : regions_(get_registry().get_regions()) {
  for (Region& region : regions_) {
    const auto found = std::ranges::find_if(arguments, [&](const void* argument) {
      return region.guard_range.contains(
          Range::from_size(reinterpret_cast<std::uintptr_t>(argument), 1));
    });
    if (found != arguments.end())
      region.argument_index = static_cast<int>(found - arguments.begin());
  }
  std::stable_partition(regions_.begin(), regions_.end(),
                        [](const Region& region) { return region.argument_index >= 0; });
}

const Region* GlobalMemory::find(Range range) const {
  for (const Region& region : regions_) {
    if (region.range.contains(range)) return &region;
  }
  for (const Region& region : regions_) {
    if (region.guard_range.overlaps(range)) return &region;
  }
  return nullptr;
}

Range GlobalMemory::check_access(Range range, bool is_write) const {
  const char* const verb = is_write ? "writes " : "reads ";
  if (range.begin == 0)
    fail(Rule::bounds, verb, "through a null pointer. Is SetGlobalBuffer missing?");
  const bool wraps = range.end < range.begin;
  const Region* const region = wraps ? nullptr : find(range);
  if (region != nullptr) {
    if (region->range.contains(range)) return region->range;
    fail(Rule::bounds, verb, describe(range), ", which has ", region->range.size(), " bytes");
  }
  // The vendor's debugger forks, so kernels can read any of the test's memory but not write it.
  if (!is_write && !wraps && is_mapped(range)) return get_page_range(range);
  fail(Rule::bounds, verb, describe(range),
       ", which is outside all live GmAlloc or Borrowed memory");
}

std::string GlobalMemory::describe(Range range) const {
  const Region* const region = find(range);
  if (region == nullptr) {
    return concat(range.size(), " bytes at ",
                  static_cast<const void*>(to_host_pointer(range.begin)));
  }
  return concat(
      describe_bytes(range, region->range.begin), " of ",
      region->argument_index < 0 ? "global memory" : concat("argument ", region->argument_index),
      " (", region->allocation_call, ')');
}

}  // namespace tilewise::sim

namespace AscendC {

using namespace tilewise::sim;

void* GmAlloc(std::size_t size, SourceLocation location) {
  constexpr std::size_t kMaxAllocationBytes = std::size_t{1} << 40;
  if (size > kMaxAllocationBytes)
    fail_on_host(Rule::budget, location, "GmAlloc is given size = ", size,
                 " bytes, but the limit is 2^40");
  const std::uint64_t usable_bytes = round_up(size, get_page_size());
  const std::uint64_t total_bytes = usable_bytes + 2 * kGuardBytes;
  void* const mapping = mmap(nullptr, total_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Range guard_range =
      Range::from_size(reinterpret_cast<std::uintptr_t>(mapping), total_bytes);
  std::byte* const start = to_host_pointer(guard_range.begin + kGuardBytes);
  if (mapping == MAP_FAILED || mprotect(start, usable_bytes, PROT_READ | PROT_WRITE) != 0) {
    if (mapping != MAP_FAILED) munmap(mapping, total_bytes);
    fail_on_host(Rule::budget, location, "GmAlloc cannot allocate ", size, " bytes of host memory");
  }
  madvise(start, usable_bytes, MADV_HUGEPAGE);
  std::memset(start, kCanaryByte, usable_bytes - size);
  const Range range{guard_range.end - kGuardBytes - size, guard_range.end - kGuardBytes};
  get_registry().add({range, guard_range, {"GmAlloc", location}});
  return to_host_pointer(range.begin);
}

void GmFree(void* memory, SourceLocation location) {
  if (memory == nullptr) return;
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  const auto region = get_registry().remove([&](const Region& candidate) {
    return candidate.range.begin == address && candidate.guard_range.begin < address;
  });
  if (!region)
    fail_on_host(Rule::bounds, location,
                 "GmFree is given a pointer that is not a live GmAlloc allocation");
  const bool is_canary_intact = std::all_of(
      to_host_pointer(region->guard_range.begin + kGuardBytes), to_host_pointer(address),
      [](std::byte value) { return value == std::byte{kCanaryByte}; });
  munmap(to_host_pointer(region->guard_range.begin), region->guard_range.size());
  if (!is_canary_intact) {
    fail_on_host(Rule::bounds, location, "GmFree finds that bytes before the ",
                 region->allocation_call, " were written");
  }
}

}  // namespace AscendC
