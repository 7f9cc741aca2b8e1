// The Ascend C vector API, on the simulator. docs/simulator.md is its manual.
#pragma once

#include "tilewise/sim/copy.h"
#include "tilewise/sim/debug.h"
#include "tilewise/sim/gather.h"
#include "tilewise/sim/lookup.h"
#include "tilewise/sim/math.h"
#include "tilewise/sim/pipe.h"
#include "tilewise/sim/reduce.h"
#include "tilewise/sim/system.h"
#include "tilewise/sim/tiling.h"
#include "tilewise/sim/unsupported.h"
#include "tilewise/sim/vector.h"
