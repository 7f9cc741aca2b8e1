// TPipe, and the functions that forward handles to the current core's BufferManager.
#include <exception>

#include "core.h"

namespace tilewise::sim::detail {

Handle init_queue(QueueRoute route, int depth, std::int64_t buffers, std::int64_t bytes,
                  SourceLocation location) {
  return begin_call("InitBuffer", location).buffers.add_queue(route, depth, buffers, bytes);
}

LocalView alloc_tensor(Handle queue, SourceLocation location) {
  return begin_call("AllocTensor", location).buffers.allocate_tensor(queue);
}

void enqueue(Handle queue, const LocalView& tensor, QueueRoute route, SourceLocation location) {
  begin_call("EnQue", location).buffers.enqueue(queue, tensor, route);
}

LocalView dequeue(Handle queue, QueueRoute route, SourceLocation location) {
  return begin_call("DeQue", location).buffers.dequeue(queue, route);
}

void free_tensor(Handle queue, const LocalView& tensor, SourceLocation location) {
  begin_call("FreeTensor", location).buffers.free_tensor(queue, tensor);
}

void free_events(Handle queue, SourceLocation location) {
  begin_call("FreeAllEvent", location).buffers.free_events(queue);
}

int get_queued_count(Handle queue, SourceLocation location) {
  return begin_call("GetTensorCountInQue", location).buffers.get_queued_count(queue);
}

bool has_idle_buffer(Handle queue, SourceLocation location) {
  return begin_call("HasIdleBuffer", location).buffers.has_idle_buffer(queue);
}

Handle init_buffer(TPosition position, std::int64_t bytes, SourceLocation location) {
  return begin_call("InitBuffer", location).buffers.add_buffer(position, bytes);
}

LocalView get_buffer_view(Handle buffer, SourceLocation location) {
  return begin_call("Get", location).buffers.get_view(buffer);
}

LocalView get_buffer_slice(Handle buffer, std::int64_t offset, std::int64_t bytes,
                           bool is_length_aligned, SourceLocation location) {
  Core& core = begin_call(is_length_aligned ? "Get" : "GetWithOffset", location);
  LocalView view = core.buffers.get_view(buffer);
  if (bytes == 0) fail(Rule::parameter, "requests 0 elements");
  if ((is_length_aligned ? bytes : offset) % kBlockBytes != 0) {
    fail(Rule::alignment, "is given ", is_length_aligned ? "a length" : "an offset", " of ",
         is_length_aligned ? bytes : offset, " bytes, which must be a multiple of ", kBlockBytes);
  }
  core.check_tensor(view, "buffer", offset + bytes);
  view.address += static_cast<std::int32_t>(offset);
  view.bytes = static_cast<std::int32_t>(bytes);
  return view;
}

}  // namespace tilewise::sim::detail

namespace AscendC {

using namespace tilewise::sim;

TPipe::TPipe(SourceLocation location) {
  if (current_core == nullptr)
    return;  // At namespace scope. It holds no state, so cores can share it.
  Core& core = begin_call("TPipe", location);
  if (core.tpipe != nullptr)
    fail(Rule::queue, "is constructed while another TPipe exists on the core");
  core.tpipe = this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a failed allocation could escape.
TPipe::~TPipe() {
  if (current_core == nullptr || std::uncaught_exceptions() > 0) return;
  try {
    if (begin_call("~TPipe").tpipe == this) Destroy(current_core->call.location);
  } catch (const Error&) {  // The core stores the error, and fails when the kernel returns.
  }
}

void TPipe::Destroy(SourceLocation location) {
  Core& core = begin_call("Destroy", location);
  core.tpipe = nullptr;
  core.buffers.check_leaks();
  Reset(location);
  core.pipes.drain_all();
}

void TPipe::Reset(SourceLocation location) {
  Core& core = begin_call("Reset", location);
  core.local_memory.set_defined(Range::from_size(0, core.buffers.get_allocated_bytes()), false);
  core.buffers.reset();
}

TEventID TPipe::FetchEventID(HardEvent event, SourceLocation location) {
  return static_cast<TEventID>(
      begin_call("FetchEventID", location).pipes.find_free_id(Event::from_hard_event(event)));
}

TEventID TPipe::reserve_event_id(HardEvent event, SourceLocation location) {
  return static_cast<TEventID>(
      begin_call("AllocEventID", location).pipes.reserve_id(Event::from_hard_event(event)));
}

void TPipe::release_event_id(HardEvent event, int id, SourceLocation location) {
  begin_call("ReleaseEventID", location).pipes.release_id(Event::from_hard_event(event), id);
}

}  // namespace AscendC

AscendC::TPipe* GetTPipePtr(tilewise::sim::SourceLocation location) {
  using namespace tilewise::sim;
  AscendC::TPipe* const pipe = begin_call("GetTPipePtr", location).tpipe;
  if (pipe == nullptr) fail(Rule::queue, "finds no live TPipe on this core");
  return pipe;
}
