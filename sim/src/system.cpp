// The core's identity, its workspace and its tiling.
#include "tilewise/sim/system.h"

#include <cstring>

#include "core.h"
#include "tilewise/sim/tiling.h"

namespace tilewise::sim::detail {

void read_tiling(void* destination, const void* tiling, std::size_t offset, std::size_t bytes,
                 SourceLocation location) {
  const Range range = Range::from_size(reinterpret_cast<std::uintptr_t>(tiling) + offset, bytes);
  const Core& core = begin_call("GET_TILING_DATA", location);
  if (tiling == nullptr) fail(Rule::bounds, "is given a null pointer");
  core.launch.memory.check_access(range, false);
  std::memcpy(destination, to_host_pointer(range.begin), bytes);
}

bool is_core_started(KernelMetaType type, SourceLocation location) {
  Core& core = begin_call("KERNEL_TASK_TYPE", location);
  if (type == KERNEL_TYPE_AIC_ONLY || type == KERNEL_TYPE_MIX_AIC_1_0) {
    fail(Rule::parameter, "requests only cube cores, which are not supported");
  }
  if (type != KERNEL_TYPE_MIX_AIC_1_2)
    core.started_core_count = static_cast<int>(core.launch.grid.blocks);
  return core.index < core.started_core_count;
}

}  // namespace tilewise::sim::detail

namespace AscendC {

using sim::begin_call;

std::int64_t GetBlockIdx() { return begin_call("GetBlockIdx").index; }
std::int64_t GetBlockNum() { return begin_call("GetBlockNum").launch.grid.blocks; }
std::int64_t GetTaskRation() {
  return begin_call("GetTaskRation").started_core_count / GetBlockNum();
}
std::int64_t GetSubBlockIdx() { return GetBlockIdx() % GetTaskRation(); }

void SetSysWorkspace(GM_ADDR workspace) { begin_call("SetSysWorkspace").workspace = workspace; }
GM_ADDR GetSysWorkSpacePtr() { return begin_call("GetSysWorkSpacePtr").workspace; }

GM_ADDR GetUserWorkspace(GM_ADDR workspace, sim::SourceLocation location) {
  begin_call("GetUserWorkspace", location);
  if (workspace == nullptr) sim::fail(sim::Rule::parameter, "is given a null workspace");
  return workspace;
}

}  // namespace AscendC
