// The memory of a C++ caller's results.
#include "engines/cuda/device.h"
#include "engines/cuda/engine.h"

namespace tilewise::cuda {

void* allocate(std::size_t bytes, int device_id, Stream stream) {
  if (bytes == 0) return nullptr;
  const ContextScope scope(Gpu::get(device_id));
  DeviceAddress address = 0;
  get_driver().allocate(&address, bytes, stream);
  return to_pointer(address);
}

void release(void* memory, int device_id, Stream stream) noexcept try {
  const ContextScope scope(Gpu::get(device_id));
  get_driver().release(to_device_address(memory), stream);
} catch (const CudaError&) {  // The driver has shut down, or has failed and will report that again.
}

}  // namespace tilewise::cuda
