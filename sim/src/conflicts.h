// Detects conflicting global memory accesses by different cores with no SyncAll between them.
#pragma once

#include "access_history.h"
#include "global_memory.h"

namespace tilewise::sim {

/// Sorts `accesses`, and returns the conflict at the lowest address.
std::optional<Error> find_conflict(std::vector<MemoryAccess>& accesses, const GlobalMemory& memory);

}  // namespace tilewise::sim
