#include "buffer_manager.h"

namespace tilewise::sim {
namespace {

using AscendC::TPosition;
using State = Buffer::State;

constexpr int kMaxBuffers = 64;

Event get_route_event(detail::QueueRoute route) {
  const auto [from, to] = route;
  if (from == TPosition::GM && to == TPosition::VECIN) return {Pipe::mte2, Pipe::v};
  if (from == TPosition::VECOUT && to == TPosition::GM) return {Pipe::v, Pipe::mte3};
  if (from == TPosition::VECIN && to == TPosition::VECOUT) return {Pipe::mte2, Pipe::mte3};
  if (from == TPosition::VECOUT && to == TPosition::VECIN) return {Pipe::mte3, Pipe::mte2};
  return {Pipe::v, Pipe::v};
}

const char* get_position_name(TPosition position) {
  if (position == TPosition::VECIN) return "VECIN";
  return position == TPosition::VECOUT ? "VECOUT" : "VECCALC";
}

}  // namespace

Handle BufferManager::add_buffer(TPosition position, std::int64_t bytes) {
  if (bytes == 0) fail(Rule::parameter, "requests a buffer of 0 bytes");
  if (buffers_.size() == kMaxBuffers) {
    fail(Rule::budget, "exceeds the limit of ", kMaxBuffers, " buffers per TPipe");
  }
  const Range range = Range::from_size(get_allocated_bytes(), round_up(bytes, kBlockBytes));
  if (range.end > static_cast<std::uint64_t>(chip_.buffer_bytes)) {
    fail(Rule::budget, "requests ", range.size(), " bytes at offset ", range.begin,
         ", for a total of ", range.end, ", but the unified buffer of the ", chip_.name, " has ",
         chip_.buffer_bytes);
  }
  buffers_.push_back({range, position, current_core->call.location});
  peak_bytes_ = std::max(peak_bytes_, get_allocated_bytes());
  return first_handle_ + static_cast<Handle>(buffers_.size()) - 1;
}

LocalView BufferManager::get_view(Handle buffer) {
  const Buffer* const found = find(buffer);
  if (found == nullptr) fail(Rule::queue, "uses a TBuf that InitBuffer has not initialized");
  return {static_cast<std::int32_t>(found->range.begin),
          static_cast<std::int32_t>(found->range.size()), buffer};
}

Handle BufferManager::add_queue(detail::QueueRoute route, int depth, std::int64_t buffer_count,
                                std::int64_t bytes) {
  check_range("num", buffer_count, 1, kMaxBuffers);
  const Handle first_buffer = first_handle_ + static_cast<Handle>(buffers_.size());
  for (int i = 0; i < buffer_count; ++i) {
    Buffer& buffer = get_buffer(
        add_buffer(route.source == TPosition::GM ? route.destination : route.source, bytes));
    buffer.queue = first_buffer;
    buffer.state = State::free;
  }
  const auto count = static_cast<int>(buffer_count);
  queues_.push_back({first_buffer, count, depth == 0 ? count : depth, get_route_event(route)});
  return first_buffer;
}

BufferManager::Queue& BufferManager::find_queue(Handle queue) {
  const auto found = std::ranges::find(queues_, queue, &Queue::first_buffer);
  if (found == queues_.end()) fail(Rule::queue, "uses a queue that InitBuffer has not initialized");
  return *found;
}

const Buffer* BufferManager::find(Handle buffer) const {
  const bool is_live = buffer >= first_handle_ && buffer - first_handle_ < std::ssize(buffers_);
  return is_live ? &buffers_[buffer - first_handle_] : nullptr;
}

const Buffer* BufferManager::find_by_address(std::uint64_t address) const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.range.contains(Range::from_size(address, 1))) return &buffer;
  }
  return nullptr;
}

Buffer& BufferManager::get_queue_buffer(const Queue& queue, const LocalView& tensor) {
  const Buffer* const buffer = find(tensor.buffer);
  if (buffer == nullptr || buffer->queue != queue.first_buffer) {
    fail(Rule::queue, "on the queue created at ", get_buffer(queue.first_buffer).init_location,
         " is given ",
         buffer != nullptr ? describe_buffer(*buffer) : "a tensor that belongs to no queue");
  }
  return get_buffer(tensor.buffer);
}

void BufferManager::set_state(Buffer& buffer, State state) {
  buffer.state = state;
  buffer.last_state_change = current_core->call;
}

void BufferManager::set_buffer_flag(Buffer& buffer, Event event) {
  buffer.event = event;
  if (event.from == event.to) return pipes_.synchronize(event);
  buffer.event_id = pipes_.reserve_id(event);
  pipes_.set_flag(event, buffer.event_id);
}

void BufferManager::wait_buffer_flag(Buffer& buffer) {
  if (buffer.event_id < 0) return;
  pipes_.wait_flag(buffer.event, buffer.event_id);
  pipes_.release_id(buffer.event, buffer.event_id);
  buffer.event_id = -1;
}

LocalView BufferManager::allocate_tensor(Handle handle) {
  Queue& queue = find_queue(handle);
  for (int attempt = 0; attempt < queue.count; ++attempt) {
    const Handle candidate = queue.first_buffer + queue.next_index;
    if (++queue.next_index == queue.count) queue.next_index = 0;
    Buffer& buffer = get_buffer(candidate);
    if (buffer.state != State::free) continue;
    wait_buffer_flag(buffer);
    set_state(buffer, State::allocated);
    buffer.alloc_location = current_core->call.location;
    buffer.alloc_sequence_number = pipes_.get_sequence_number();
    memory_.set_defined(buffer.range, false);
    return get_view(candidate);
  }
  const Buffer& oldest = get_buffer(queue.first_buffer + queue.next_index);
  fail(Rule::hang, "finds none of the queue's ", queue.count,
       " buffers free, and would block forever. ", describe_buffer(oldest),
       " has not been freed since ", oldest.last_state_change);
}

void BufferManager::enqueue(Handle handle, const LocalView& tensor, detail::QueueRoute route) {
  Queue& queue = find_queue(handle);
  Buffer& buffer = get_queue_buffer(queue, tensor);
  if (buffer.state != State::allocated) {
    fail(Rule::queue, "is given ", describe_buffer(buffer), ", which has been ",
         buffer.state == State::free ? "free" : "queued", " since ", buffer.last_state_change);
  }
  if (std::ssize(queue.fifo) == queue.depth) {
    fail(Rule::queue, "of ", describe_buffer(buffer), " exceeds the queue's depth of ",
         queue.depth);
  }
  queue.fifo.push_back(tensor.buffer);
  set_state(buffer, State::queued);
  set_buffer_flag(buffer, get_route_event(route));
}

LocalView BufferManager::dequeue(Handle handle, detail::QueueRoute route) {
  Queue& queue = find_queue(handle);
  if (queue.fifo.empty())
    fail(Rule::queue, "finds the queue created at ", get_buffer(handle).init_location, " empty");
  const Handle oldest = queue.fifo.front();
  Buffer& buffer = get_buffer(oldest);
  if (buffer.event != get_route_event(route)) {
    fail(Rule::hang, "waits for ", get_route_event(route), ", but ", buffer.last_state_change,
         " set ", buffer.event);
  }
  queue.fifo.erase(queue.fifo.begin());
  wait_buffer_flag(buffer);
  set_state(buffer, State::allocated);
  return get_view(oldest);
}

void BufferManager::free_tensor(Handle handle, const LocalView& tensor) {
  Queue& queue = find_queue(handle);
  Buffer& buffer = get_queue_buffer(queue, tensor);
  if (buffer.state == State::free) {
    fail(Rule::queue, "is given ", describe_buffer(buffer), ", which has been free since ",
         buffer.last_state_change);
  }
  if (buffer.state == State::queued) {
    // The chip allows this, but never clears the flag that EnQue set.
    fail(Rule::queue, "is given ", describe_buffer(buffer), ", which has not been dequeued since ",
         buffer.last_state_change);
  }
  set_state(buffer, State::free);
  set_buffer_flag(buffer, queue.ready_event.get_reverse());
}

void BufferManager::free_events(Handle handle) {
  const Queue& queue = find_queue(handle);
  for (Handle buffer = queue.first_buffer; buffer < queue.first_buffer + queue.count; ++buffer) {
    if (get_buffer(buffer).state == State::free) wait_buffer_flag(get_buffer(buffer));
  }
}

bool BufferManager::has_idle_buffer(Handle handle) {
  const Queue& queue = find_queue(handle);
  return std::any_of(&get_buffer(queue.first_buffer), &get_buffer(queue.first_buffer) + queue.count,
                     [](const Buffer& buffer) { return buffer.state == State::free; });
}

void BufferManager::check_usable(const LocalView& tensor, const char* role) const {
  if (tensor.buffer == LocalView::kFixedAddress) return;
  const Buffer* const buffer = find(tensor.buffer);
  if (buffer == nullptr) {
    fail(Rule::queue, "is given a ", role, " that ",
         tensor.is_set() ? "was allocated before the TPipe was reset" : "was never allocated");
  }
  if (buffer->state == State::free) {
    fail(Rule::queue, "is given a ", role, " in ", describe_buffer(*buffer),
         ", which has been free since ", buffer->last_state_change);
  }
}

std::string BufferManager::describe_buffer(const Buffer& buffer) const {
  if (buffer.queue == detail::kNoHandle)
    return concat("the TBuf created at ", buffer.init_location);
  return concat("buffer ", &buffer - find(buffer.queue), " of the ",
                get_position_name(buffer.position), " queue created at ", buffer.init_location);
}

std::string BufferManager::describe(Range range) const {
  const Buffer* const buffer = find_by_address(range.begin);
  if (buffer == nullptr) return concat(describe_bytes(range, 0), " of the unified buffer");
  return concat(describe_bytes(range, buffer->range.begin), " of ", describe_buffer(*buffer));
}

void BufferManager::check_leaks() const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.queue == detail::kNoHandle || buffer.state == State::free) continue;
    current_core->call = {"AllocTensor", buffer.alloc_location};
    fail(Rule::leak, "allocates ", describe_buffer(buffer), ", which is never freed");
  }
}

void BufferManager::reset() {
  for (const Queue& queue : queues_) free_events(queue.first_buffer);
  first_handle_ += static_cast<Handle>(buffers_.size());
  buffers_.clear();
  queues_.clear();
  pipes_.release_all_ids();
}

}  // namespace tilewise::sim
