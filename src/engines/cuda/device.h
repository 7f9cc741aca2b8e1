// A GPU, and the context in which to call the driver for it.
#pragma once

#include <mutex>

#include "engines/cuda/driver.h"
#include "engines/cuda/nvrtc.h"
#include "throw_error.h"

namespace tilewise::cuda {

class Gpu {
 public:
  /// `device_id` may be kCurrentDevice. This creates no context.
  static Gpu& get(int device_id);

  explicit Gpu(int device_id);

  int get_id() const { return id_; }
  DeviceHandle get_handle() const { return handle_; }
  int get_architecture() const { return architecture_; }

  Context get_primary_context();

  /// Keeps its memory across synchronizations, unlike the default pool.
  MemoryPool get_scratch_pool();

 private:
  int id_;
  DeviceHandle handle_ = 0;
  int architecture_;
  std::mutex mutex_;
  Context primary_context_ = nullptr;
  MemoryPool scratch_pool_ = nullptr;
};

/// Makes a context of the GPU current while it lives. A thread, such as autograd's, may have no
/// context or another device's.
class ContextScope {
 public:
  explicit ContextScope(Gpu& gpu);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver& driver_ = get_driver();
  bool has_pushed_ = false;
};

/// For a driver call that may allocate, which would invalidate a graph capture on any thread.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() { driver_.exchange_capture_mode(&mode_); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() { driver_.exchange_capture_mode.try_call(&mode_); }

 private:
  const Driver& driver_ = get_driver();
  int mode_ = kCaptureModeRelaxed;
};

/// Whether a CUDA graph would record, or be invalidated by, work on `stream`.
bool is_capturing(Gpu& gpu, Stream stream);

/// The newest NVRTC whose output the driver can load.
const Nvrtc& get_compiler();

/// Returns work(), and prefixes the message of a CudaError with `function`.
template <class Work>
auto run_named(const char* function, Work work) {
  try {
    return work();
  } catch (const CudaError& error) {
    detail::throw_error<CudaError>(function, error.what());
  }
}

}  // namespace tilewise::cuda
