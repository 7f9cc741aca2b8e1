// The core's identity, the chip's constants, and small scalar helpers.
#pragma once

#include "tilewise/sim/builtins.h"
#include "tilewise/sim/chip.h"

namespace AscendC {

inline constexpr std::uint16_t ONE_BLK_SIZE = 32;
inline constexpr std::uint16_t ONE_REPEAT_BYTE_SIZE = 256;
inline constexpr std::uint8_t MAX_REPEAT_TIMES = 255;
inline constexpr std::int32_t DEFAULT_BLK_NUM = 8;
inline constexpr std::int32_t DEFAULT_BLK_STRIDE = 1;
inline constexpr std::uint8_t DEFAULT_REPEAT_STRIDE = 8;
inline constexpr std::uint32_t TOTAL_UB_SIZE = tilewise::sim::kA2.buffer_bytes;
inline constexpr std::uint32_t ASC_UB_SIZE = tilewise::sim::kA2.reported_bytes;
inline constexpr std::uint32_t TMP_UB_OFFSET = tilewise::sim::kA2.scratch_start;
inline constexpr std::uint32_t TOTAL_VEC_LOCAL_SIZE = TMP_UB_OFFSET;
inline constexpr std::uint32_t TMP_UB_SIZE = TOTAL_UB_SIZE - TMP_UB_OFFSET;
inline constexpr std::uint32_t RESERVED_WORKSPACE = 16 << 20;
inline constexpr std::uint64_t MASK_PLACEHOLDER = 0;

std::int64_t GetBlockIdx();
std::int64_t GetBlockNum();
std::int64_t GetSubBlockIdx();
/// Vector cores in a block.
std::int64_t GetTaskRation();

void SetSysWorkspace(GM_ADDR workspace);
GM_ADDR GetSysWorkSpacePtr();
/// Returns `workspace` with no offset, as the vendor's debugger does.
GM_ADDR GetUserWorkspace(GM_ADDR workspace, TILEWISE_SIM_LOCATION);

constexpr std::int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
constexpr std::uint32_t DivCeil(std::uint32_t a, std::uint32_t b) { return (a + b - 1) / b; }
constexpr std::uint32_t Ceil(std::uint32_t a, std::uint32_t b) { return DivCeil(a, b); }
constexpr std::uint32_t AlignUp(std::uint32_t a, std::uint32_t b) { return DivCeil(a, b) * b; }
constexpr std::int32_t CeilDivision(std::int32_t a, std::int32_t b) { return (a + b - 1) / b; }

template <class A, class B>
using IsSameType = std::is_same<A, B>;
template <bool Condition, class A, class B>
using Conditional = std::conditional<Condition, A, B>;

namespace Std {
using namespace std;
}

}  // namespace AscendC
