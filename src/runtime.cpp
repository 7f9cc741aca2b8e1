#include "tilewise/runtime.h"

#include "engines/ascend/engine.h"
#include "engines/cuda/engine.h"

namespace tilewise {

std::string_view to_string(Engine engine) {
  if (engine == Engine::cpu) return "cpu";
  if (engine == Engine::cuda) return "cuda";
  return engine == Engine::ascend_sim ? "ascend-sim" : "automatic";
}

bool is_available(Engine engine) {
  if (engine == Engine::cuda) return cuda::is_available();
  return engine != Engine::ascend_sim || ascend::is_available();
}

}  // namespace tilewise
