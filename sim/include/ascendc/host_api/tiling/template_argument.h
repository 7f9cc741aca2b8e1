// Template tiling keys tell the vendor's build which entry points to instantiate. A test
// instantiates its own, so these macros discard their arguments, which contain every other
// ASCENDC_TPL_* macro.
#pragma once

#include "graph/c_types.h"

#define ASCENDC_TPL_ARGS_DECL(...) static_assert(true)
#define ASCENDC_TPL_SEL(...) static_assert(true)
