// The macros that an entry point begins with. The vendor's build generates some of them, so a test
// may have defined its own already.
#pragma once

#include <cstddef>

#include "tilewise/sim/builtins.h"

enum KernelMetaType : std::uint8_t {
  KERNEL_TYPE_AIV_ONLY,
  KERNEL_TYPE_AIC_ONLY,
  KERNEL_TYPE_MIX_AIV_1_0,
  KERNEL_TYPE_MIX_AIC_1_0,
  KERNEL_TYPE_MIX_AIC_1_1,
  KERNEL_TYPE_MIX_AIC_1_2,
};

namespace tilewise::sim::detail {

void read_tiling(void* destination, const void* tiling, std::size_t offset, std::size_t bytes,
                 SourceLocation location);

/// Whether a device would have started this core for a kernel of this type.
bool is_core_started(KernelMetaType type, TILEWISE_SIM_LOCATION);

}  // namespace tilewise::sim::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names being declared.
#ifndef REGISTER_TILING_DEFAULT
#define REGISTER_TILING_DEFAULT(Struct) using TilewiseDefaultTiling [[maybe_unused]] = Struct
#endif

#define TILEWISE_SIM_TILING(ElementType, var, pointer, offset) \
  ElementType var;                                             \
  ::tilewise::sim::detail::read_tiling(&var, pointer, offset, sizeof(var), {__FILE__, __LINE__})

#ifndef GET_TILING_DATA_WITH_STRUCT
#define GET_TILING_DATA_WITH_STRUCT(Struct, var, pointer) \
  TILEWISE_SIM_TILING(Struct, var, pointer, 0)
#endif

#ifndef GET_TILING_DATA
#define GET_TILING_DATA(var, pointer) TILEWISE_SIM_TILING(TilewiseDefaultTiling, var, pointer, 0)
#endif

#ifndef GET_TILING_DATA_MEMBER
#define GET_TILING_DATA_MEMBER(Struct, member, var, pointer) \
  TILEWISE_SIM_TILING(decltype(Struct::member), var, pointer, offsetof(Struct, member))
#endif

#ifndef GET_TILING_DATA_PTR_WITH_STRUCT
#define GET_TILING_DATA_PTR_WITH_STRUCT(Struct, var, pointer) \
  Struct* var = reinterpret_cast<Struct*>(pointer)
#endif
// NOLINTEND(bugprone-macro-parentheses)

#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR ::g_tilingKey
#endif

#ifndef TILING_KEY_IS
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#endif

#ifndef KERNEL_TASK_TYPE_DEFAULT
#define KERNEL_TASK_TYPE_DEFAULT(type) \
  if (!::tilewise::sim::detail::is_core_started(type)) return
#endif

#ifndef KERNEL_TASK_TYPE
#define KERNEL_TASK_TYPE(key, type) \
  if (TILING_KEY_IS(key) && !::tilewise::sim::detail::is_core_started(type)) return
#endif
