#include "buffer_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <optional>

#include "tilewise/runtime.h"

namespace tilewise::detail {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kMinCachedBuffer = 128 << 10;  // malloc keeps smaller ones itself.
constexpr std::size_t kMaxCachedBytes = 512 << 20;

/// Faulting in small pages takes several times as long as any operator.
std::size_t choose_alignment(std::size_t bytes) {
  return bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
}

/// Leaves room to align, because posix_memalign takes longer than a small call.
Buffer allocate_buffer(std::size_t bytes) {
  const Buffer buffer{std::malloc(bytes + choose_alignment(bytes)), bytes};
  if (buffer.allocation == nullptr) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (choose_alignment(bytes) == kHugePage) madvise(buffer.get_data(), bytes, MADV_HUGEPAGE);
#endif
  return buffer;
}

/// It never waits for its mutex, which a forked child may find locked forever. It has no
/// destructor, so results may be freed at exit.
class BufferCache {
 public:
  /// The last freed buffer that fits, which is the likeliest to be in the processor's cache.
  std::optional<Buffer> take(std::size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    for (std::size_t i = lock ? count_ : 0; i-- > 0;) {
      const std::size_t capacity = buffers_[i].capacity;
      if (capacity >= bytes && capacity - bytes <= bytes / 4) return remove(i);
    }
    return std::nullopt;
  }

  /// `used_bytes` are those of all the large buffers in use, including this one.
  void insert(const Buffer& buffer, std::size_t used_bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || buffer.capacity > kMaxCachedBytes) return std::free(buffer.allocation);
    max_bytes_ = std::clamp(2 * used_bytes, max_bytes_, kMaxCachedBytes);
    while (cached_bytes_ + buffer.capacity > max_bytes_) std::free(remove(0).allocation);
    buffers_[count_++] = buffer;
    cached_bytes_ += buffer.capacity;
  }

  void clear() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    while (count_ > 0) std::free(remove(count_ - 1).allocation);
    max_bytes_ = 0;
  }

 private:
  Buffer remove(std::size_t index) {
    const Buffer buffer = buffers_[index];
    std::shift_left(buffers_.begin() + index, buffers_.begin() + count_--, 1);
    cached_bytes_ -= buffer.capacity;
    return buffer;
  }

  std::mutex mutex_;
  std::array<Buffer, kMaxCachedBytes / kMinCachedBuffer> buffers_{};  // The oldest is first.
  std::size_t count_ = 0;
  std::size_t cached_bytes_ = 0;
  std::size_t max_bytes_ = 0;
};

constinit BufferCache buffer_cache;
constinit std::atomic<std::size_t> used_buffer_bytes = 0;

}  // namespace

void* Buffer::get_data() const {
  const std::size_t alignment = choose_alignment(capacity);
  std::size_t space = capacity + alignment;
  void* data = allocation;
  return std::align(alignment, capacity, data, space);
}

Buffer acquire_buffer(std::size_t bytes) {
  if (bytes < kMinCachedBuffer) return allocate_buffer(bytes);
  const std::optional<Buffer> cached = buffer_cache.take(bytes);
  const Buffer buffer = cached ? *cached : allocate_buffer(bytes);
  used_buffer_bytes += buffer.capacity;
  return buffer;
}

void release_buffer(const Buffer& buffer) noexcept {
  if (buffer.capacity < kMinCachedBuffer) return std::free(buffer.allocation);
  buffer_cache.insert(buffer, used_buffer_bytes.fetch_sub(buffer.capacity));
}

}  // namespace tilewise::detail

namespace tilewise {

void empty_cache() { detail::buffer_cache.clear(); }

}  // namespace tilewise
