// What the device compiler itself provides: qualifiers, built-in types and macros.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tilewise/sim/element_types.h"
#include "tilewise/sim/source_location.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are the vendor's.
#define __global__
#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __cube__
#define __mix__(cube, vector)
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __sync_alias__
// NOLINTEND(bugprone-reserved-identifier)

#ifndef GM_ADDR
#define GM_ADDR __gm__ uint8_t*
#endif

#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_BF16 27

using half = tilewise::sim::Float16Wrapper<tilewise::float16>;
using bfloat16_t = tilewise::sim::Float16Wrapper<tilewise::bfloat16>;

namespace AscendC {

using int4b_t = tilewise::sim::PackedInt4;

constexpr float ToFloat(bfloat16_t value) { return value; }
constexpr bfloat16_t ToBfloat16(float value) { return value; }

}  // namespace AscendC

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum event_t : int {
  EVENT_ID0,
  EVENT_ID1,
  EVENT_ID2,
  EVENT_ID3,
  EVENT_ID4,
  EVENT_ID5,
  EVENT_ID6,
  EVENT_ID7,
};

namespace AscendC {
inline constexpr std::int32_t AIC = 1;
inline constexpr std::int32_t AIV = 2;
}  // namespace AscendC

// Cube cores are never started.
inline constexpr std::int32_t g_coreType = AscendC::AIV;
#define ASCEND_IS_AIV (::g_coreType == ::AscendC::AIV)
#define ASCEND_IS_AIC (::g_coreType == ::AscendC::AIC)

inline std::uint64_t g_tilingKey = 0;
