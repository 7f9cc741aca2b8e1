// What the launches of one call share.
#pragma once

#include <forward_list>

#include "engines/cuda/kernel_cache.h"
#include "engines/cuda/workspace.h"

namespace tilewise::cuda {

class Launcher {
 public:
  explicit Launcher(const detail::Call& call);

  /// The call's own, or else a default one that lasts as long as this object.
  Workspace& get_workspace();

  /// The address to give `launch` for one of the kernel's Arguments, whose value is `bytes`.
  const void* prepare_argument(const Kernel& kernel, std::span<const std::byte> bytes);

  Gpu& gpu;
  Stream stream;

 private:
  Workspace* workspace_;
  std::unique_ptr<Workspace> default_workspace_;
  std::forward_list<const std::byte*> device_addresses_;
};

}  // namespace tilewise::cuda
