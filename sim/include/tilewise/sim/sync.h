// Flags and barriers between pipes, and between cores.
#pragma once

#include "tilewise/sim/tensor.h"

namespace AscendC {

/// Encoded as 4 * source pipe + destination pipe, with pipes in the order S, V, MTE2, MTE3.
enum class HardEvent : std::uint8_t {
  S_V = 1,
  S_MTE2,
  S_MTE3,
  V_S,
  V_V,
  V_MTE2,
  V_MTE3,
  MTE2_S,
  MTE2_V,
  MTE2_MTE3 = 11,
  MTE3_S,
  MTE3_V,
  MTE3_MTE2,
};

using TEventID = std::int8_t;

}  // namespace AscendC

namespace tilewise::sim::detail {

void set_flag(AscendC::HardEvent event, int id, SourceLocation location);
void wait_flag(AscendC::HardEvent event, int id, SourceLocation location);

}  // namespace tilewise::sim::detail

void set_flag(pipe_t source, pipe_t destination, int id, TILEWISE_SIM_LOCATION);
void wait_flag(pipe_t source, pipe_t destination, int id, TILEWISE_SIM_LOCATION);
void pipe_barrier(pipe_t pipe, TILEWISE_SIM_LOCATION);

namespace AscendC {

template <HardEvent Event>
void SetFlag(std::int32_t id, TILEWISE_SIM_LOCATION) {
  sim::detail::set_flag(Event, id, location);
}

template <HardEvent Event>
void WaitFlag(std::int32_t id, TILEWISE_SIM_LOCATION) {
  sim::detail::wait_flag(Event, id, location);
}

template <pipe_t Pipe>
void PipeBarrier(TILEWISE_SIM_LOCATION) {
  pipe_barrier(Pipe, location);
}

void SyncAll(TILEWISE_SIM_LOCATION);
void SyncAll(const GlobalTensor<std::int32_t>& gmWorkspace,
             const LocalTensor<std::int32_t>& ubWorkspace, std::int32_t usedCores = 0,
             TILEWISE_SIM_LOCATION);

template <bool IsAivOnly>
void SyncAll(TILEWISE_SIM_LOCATION) {
  SyncAll(location);
}

template <bool IsAivOnly>
void SyncAll(const GlobalTensor<std::int32_t>& gmWorkspace,
             const LocalTensor<std::int32_t>& ubWorkspace, std::int32_t usedCores = 0,
             TILEWISE_SIM_LOCATION) {
  SyncAll(gmWorkspace, ubWorkspace, usedCores, location);
}

}  // namespace AscendC
