// The TPipe allocations in a core's unified buffer, and the state of each queue.
#pragma once

#include "local_memory.h"
#include "pipe_synchronizer.h"
#include "tilewise/sim/pipe.h"

namespace tilewise::sim {

using detail::Handle;
using detail::LocalView;

struct Buffer {
  enum class State : std::uint8_t { free, allocated, queued };

  Range range;
  AscendC::TPosition position;
  SourceLocation init_location;
  Handle queue = detail::kNoHandle;
  State state = State::allocated;
  Call last_state_change{};
  SourceLocation alloc_location{};
  std::uint64_t alloc_sequence_number = 0;
  Event event{};      // The flag that the last EnQue or FreeTensor set.
  int event_id = -1;  // -1 once that flag has been waited for.
};

class BufferManager {
 public:
  BufferManager(const Chip& chip, PipeSynchronizer& pipes, LocalMemory& memory)
      : chip_(chip), pipes_(pipes), memory_(memory) {}

  /// Also the address of the next allocation.
  std::int64_t get_allocated_bytes() const {
    return buffers_.empty() ? 0 : buffers_.back().range.end;
  }
  std::int64_t get_peak_bytes() const { return peak_bytes_; }

  Handle add_buffer(AscendC::TPosition position, std::int64_t bytes);
  LocalView get_view(Handle buffer);

  /// A queue's handle is that of its first buffer.
  Handle add_queue(detail::QueueRoute route, int depth, std::int64_t buffer_count,
                   std::int64_t bytes);
  LocalView allocate_tensor(Handle handle);
  void enqueue(Handle handle, const LocalView& tensor, detail::QueueRoute route);
  LocalView dequeue(Handle handle, detail::QueueRoute route);
  void free_tensor(Handle handle, const LocalView& tensor);
  void free_events(Handle handle);
  int get_queued_count(Handle queue) { return static_cast<int>(find_queue(queue).fifo.size()); }
  bool has_idle_buffer(Handle handle);

  /// Fails unless the tensor may be read and written now.
  void check_usable(const LocalView& tensor, const char* role) const;
  const Buffer* find(Handle buffer) const;
  const Buffer* find_by_address(std::uint64_t address) const;
  std::string describe(Range range) const;

  void check_leaks() const;
  void reset();

 private:
  struct Queue {
    Handle first_buffer;
    int count;
    int depth;
    Event ready_event;  // FreeTensor sets the reverse event.
    int next_index = 0;
    std::vector<Handle> fifo{};
  };

  Buffer& get_buffer(Handle buffer) { return buffers_[buffer - first_handle_]; }
  Queue& find_queue(Handle queue);
  Buffer& get_queue_buffer(const Queue& queue, const LocalView& tensor);
  std::string describe_buffer(const Buffer& buffer) const;
  void set_state(Buffer& buffer, Buffer::State state);
  void set_buffer_flag(Buffer& buffer, Event event);
  void wait_buffer_flag(Buffer& buffer);

  const Chip& chip_;
  PipeSynchronizer& pipes_;
  LocalMemory& memory_;
  std::vector<Buffer> buffers_;
  std::vector<Queue> queues_;
  Handle first_handle_ = 0;  // Handles are never reused, to detect stale ones after Reset.
  std::int64_t peak_bytes_ = 0;
};

}  // namespace tilewise::sim
