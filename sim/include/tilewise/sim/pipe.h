// TPipe, queues and buffers. They are handles to state that the current core owns.
#pragma once

#include "tilewise/sim/sync.h"

namespace tilewise::sim::detail {

using AscendC::TPosition;

/// The positions that a tensor moves between.
struct QueueRoute {
  TPosition source;
  TPosition destination;
};

using Handle = std::int32_t;
inline constexpr Handle kNoHandle = -1;

Handle init_queue(QueueRoute route, int depth, std::int64_t buffers, std::int64_t bytes,
                  SourceLocation location);
LocalView alloc_tensor(Handle queue, SourceLocation location);
void enqueue(Handle queue, const LocalView& tensor, QueueRoute route, SourceLocation location);
LocalView dequeue(Handle queue, QueueRoute route, SourceLocation location);
void free_tensor(Handle queue, const LocalView& tensor, SourceLocation location);
void free_events(Handle queue, SourceLocation location);
int get_queued_count(Handle queue, SourceLocation location);
bool has_idle_buffer(Handle queue, SourceLocation location);

Handle init_buffer(TPosition position, std::int64_t bytes, SourceLocation location);
LocalView get_buffer_view(Handle buffer, SourceLocation location);
LocalView get_buffer_slice(Handle buffer, std::int64_t offset, std::int64_t bytes,
                           bool is_length_aligned, SourceLocation location);

constexpr bool is_vector_position(TPosition position) {
  return position == TPosition::GM || position >= TPosition::VECIN;
}

}  // namespace tilewise::sim::detail

namespace AscendC {

class TPipe;

template <TPosition Source, TPosition Destination, std::int32_t Depth, auto Mask = 0>
class TQueBind {
  static_assert(sim::detail::is_vector_position(Source) &&
                    sim::detail::is_vector_position(Destination),
                "the cube unit's positions are not supported by the simulator");

 public:
  template <class T>
  LocalTensor<T> AllocTensor(TILEWISE_SIM_LOCATION) {
    static_assert(Depth > 0, "a queue of depth 0 has only the in-place AllocTensor(tensor)");
    return LocalTensor<T>(sim::detail::alloc_tensor(handle_, location));
  }
  template <class T>
  void AllocTensor(LocalTensor<T>& tensor, TILEWISE_SIM_LOCATION) {
    tensor = LocalTensor<T>(sim::detail::alloc_tensor(handle_, location));
  }

  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, TILEWISE_SIM_LOCATION) {
    return EnQue<Source, Destination>(tensor, location);
  }
  template <TPosition From, TPosition To, class T>
  bool EnQue(const LocalTensor<T>& tensor, TILEWISE_SIM_LOCATION) {
    sim::detail::enqueue(handle_, tensor.get_view(), {From, To}, location);
    return true;
  }

  template <class T>
  LocalTensor<T> DeQue(TILEWISE_SIM_LOCATION) {
    return DeQue<Source, Destination, T>(location);
  }
  template <class T>
  void DeQue(LocalTensor<T>& tensor, TILEWISE_SIM_LOCATION) {
    tensor = DeQue<T>(location);
  }
  template <TPosition From, TPosition To, class T>
  LocalTensor<T> DeQue(TILEWISE_SIM_LOCATION) {
    return LocalTensor<T>(sim::detail::dequeue(handle_, {From, To}, location));
  }

  template <class T>
  void FreeTensor(const LocalTensor<T>& tensor, TILEWISE_SIM_LOCATION) {
    sim::detail::free_tensor(handle_, tensor.get_view(), location);
  }
  void FreeAllEvent(TILEWISE_SIM_LOCATION) { sim::detail::free_events(handle_, location); }

  std::int32_t GetTensorCountInQue(TILEWISE_SIM_LOCATION) const {
    return sim::detail::get_queued_count(handle_, location);
  }
  bool HasTensorInQue(TILEWISE_SIM_LOCATION) const { return GetTensorCountInQue(location) > 0; }
  bool VacantInQue(TILEWISE_SIM_LOCATION) const { return GetTensorCountInQue(location) < Depth; }
  bool HasIdleBuffer(TILEWISE_SIM_LOCATION) const {
    return sim::detail::has_idle_buffer(handle_, location);
  }

 private:
  friend TPipe;
  sim::detail::Handle handle_ = sim::detail::kNoHandle;
};

template <TPosition Position, std::int32_t Depth, auto Mask = 0>
class TQue
    : public TQueBind<Position == TPosition::VECIN ? TPosition::GM : Position,
                      Position == TPosition::VECOUT ? TPosition::GM : Position, Depth, Mask> {};

template <TPosition Position = TPosition::LCM>
class TBuf {
  static_assert(sim::detail::is_vector_position(Position),
                "the cube unit's positions are not supported by the simulator");

 public:
  template <class T>
  LocalTensor<T> Get(TILEWISE_SIM_LOCATION) const {
    return LocalTensor<T>(sim::detail::get_buffer_view(handle_, location));
  }
  template <class T>
  LocalTensor<T> Get(std::uint32_t count, TILEWISE_SIM_LOCATION) const {
    const std::int64_t bytes = count * sim::kBitWidth<T> / 8;
    return LocalTensor<T>(sim::detail::get_buffer_slice(handle_, 0, bytes, true, location));
  }
  template <class T>
  LocalTensor<T> GetWithOffset(std::uint32_t count, std::uint32_t offset,
                               TILEWISE_SIM_LOCATION) const {
    const std::int64_t bytes = count * sim::kBitWidth<T> / 8;
    return LocalTensor<T>(sim::detail::get_buffer_slice(handle_, offset, bytes, false, location));
  }

 private:
  friend TPipe;
  sim::detail::Handle handle_ = sim::detail::kNoHandle;
};

class TPipe {
 public:
  TPipe(TILEWISE_SIM_LOCATION);
  TPipe(const TPipe&) = delete;
  TPipe& operator=(const TPipe&) = delete;
  ~TPipe();  // NOLINT(bugprone-exception-escape): see its definition.

  template <TPosition Source, TPosition Destination, std::int32_t Depth, auto Mask>
  bool InitBuffer(TQueBind<Source, Destination, Depth, Mask>& queue, std::uint8_t buffers,
                  std::uint32_t bytes, TILEWISE_SIM_LOCATION) {
    queue.handle_ = sim::detail::init_queue({Source, Destination}, Depth, buffers, bytes, location);
    return true;
  }
  template <TPosition Position>
  bool InitBuffer(TBuf<Position>& buffer, std::uint32_t bytes, TILEWISE_SIM_LOCATION) {
    buffer.handle_ = sim::detail::init_buffer(Position, bytes, location);
    return true;
  }

  TEventID FetchEventID(HardEvent event, TILEWISE_SIM_LOCATION);
  template <HardEvent Event>
  TEventID FetchEventID(TILEWISE_SIM_LOCATION) {
    return FetchEventID(Event, location);
  }
  template <HardEvent Event>
  TEventID AllocEventID(TILEWISE_SIM_LOCATION) {
    return reserve_event_id(Event, location);
  }
  template <HardEvent Event>
  void ReleaseEventID(TEventID id, TILEWISE_SIM_LOCATION) {
    release_event_id(Event, id, location);
  }

  void Reset(TILEWISE_SIM_LOCATION);
  void Destroy(TILEWISE_SIM_LOCATION);

 private:
  static TEventID reserve_event_id(HardEvent event, sim::SourceLocation location);
  static void release_event_id(HardEvent event, int id, sim::SourceLocation location);
};

}  // namespace AscendC

AscendC::TPipe* GetTPipePtr(TILEWISE_SIM_LOCATION);
