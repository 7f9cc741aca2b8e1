// The Ascend engine of a library that was built without the simulator.
#include "engines/ascend/engine.h"
#include "throw_error.h"

namespace tilewise::ascend {

bool is_available() { return false; }

void run_dense(const detail::Operator& op, const detail::Call&) {
  detail::throw_error<ValueError>(op.name,
                                  "engine='ascend-sim' requires the simulator, but Tilewise was "
                                  "built with TILEWISE_SIMULATOR=OFF");
}

}  // namespace tilewise::ascend
