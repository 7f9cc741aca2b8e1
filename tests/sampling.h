// Sanitizers and emulators run a sample of the sweeps that a native build runs in full.
#pragma once

#include <algorithm>
#include <cstdlib>

namespace tilewise::testing {

/// A sweep runs one point in this many: TILEWISE_TEST_SAMPLING_PERIOD, or else 1.
inline int get_sampling_period() {
  const char* const value = std::getenv("TILEWISE_TEST_SAMPLING_PERIOD");
  return value != nullptr ? std::max(1, std::atoi(value)) : 1;
}

}  // namespace tilewise::testing
