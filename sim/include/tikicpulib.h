// The host interface of the vendor's CPU debugger.
#pragma once

#include <cstddef>
#include <cstring>

#include "tilewise/sim/builtins.h"
#include "tilewise/sim/launch.h"

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE, MIX_AIC_1_1 };

namespace AscendC {

/// Allocates zeroed global memory, followed immediately by a guard page.
void* GmAlloc(std::size_t size,
              tilewise::sim::SourceLocation location = tilewise::sim::SourceLocation::current());
void GmFree(void* memory,
            tilewise::sim::SourceLocation location = tilewise::sim::SourceLocation::current());

/// MIX_MODE, the default, starts two vector cores for each block.
void SetKernelMode(KernelMode mode);

}  // namespace AscendC

namespace tilewise::sim::detail {

int get_cores_per_block(SourceLocation location);

struct DebuggerLauncher {
  SourceLocation location;

  template <class Kernel, class... Arguments>
  Cost operator()(Kernel&& kernel, std::int64_t blocks, Arguments... arguments) const {
    return run_kernel(options(), {blocks, get_cores_per_block(location), location}, kernel,
                      arguments...);
  }
};

}  // namespace tilewise::sim::detail

/// ICPU_RUN_KF(kernel, blocks, arguments...)
#define ICPU_RUN_KF(...) \
  ::tilewise::sim::detail::DebuggerLauncher{{__FILE__, __LINE__}}(__VA_ARGS__)
#define ICPU_SET_TILING_KEY(key) (::g_tilingKey = (key))
