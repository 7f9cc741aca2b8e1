#include "engines/cuda/launcher.h"

#include <algorithm>
#include <cstring>

namespace tilewise::cuda {

Launcher::Launcher(const detail::Call& call)
    : gpu(Gpu::get(call.tensors[0]->device_id())),
      stream(call.options.stream),
      workspace_(call.workspace) {}

Workspace& Launcher::get_workspace() {
  if (workspace_ == nullptr) {
    default_workspace_ = make_default_workspace(gpu.get_id(), stream);
    workspace_ = default_workspace_.get();
  }
  return *workspace_;
}

const void* Launcher::prepare_argument(const Kernel& kernel, std::span<const std::byte> bytes) {
  if (!kernel.geometry.has_indirect_arguments) return bytes.data();

  // Unlike a copy from host memory, a launch never waits, and a CUDA graph keeps its parameters.
  std::byte* const memory =
      get_workspace().allocate(DType::int64, count_blocks(std::ssize(bytes), sizeof(Int64)));
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(UploadChunk)) {
    const std::size_t size = std::min(sizeof(UploadChunk), bytes.size() - offset);
    UploadChunk chunk{};
    std::memcpy(&chunk, bytes.data() + offset, size);
    const std::byte* const destination = memory + offset;
    const int word_count = static_cast<int>(size / sizeof(unsigned));
    launch(gpu, stream, find_utility_kernels(gpu).upload, 1, {&chunk, &destination, &word_count});
  }
  return &device_addresses_.emplace_front(memory);
}

}  // namespace tilewise::cuda
