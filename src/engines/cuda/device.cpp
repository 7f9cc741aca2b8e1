#include "engines/cuda/device.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>

#include "engines/cuda/engine.h"

namespace tilewise::cuda {
namespace {

std::deque<Gpu>& get_gpus() {
  // Never destroyed, since the driver may shut down first.
  static std::deque<Gpu>& gpus = *[] {
    int count = 0;
    get_driver().count_devices(&count);
    auto found = std::make_unique<std::deque<Gpu>>();
    for (int id = 0; id < count; ++id) found->emplace_back(id);
    return found.release();
  }();
  return gpus;
}

/// The device of this thread's context, if it has one.
std::optional<DeviceHandle> find_context_device() {
  const Driver& driver = get_driver();
  Context context = nullptr;
  driver.get_current_context(&context);
  if (context == nullptr) return std::nullopt;
  DeviceHandle handle = 0;
  driver.get_context_device(&handle);
  return handle;
}

void check_availability() {
  const auto is_supported = [](const Gpu& gpu) {
    return gpu.get_architecture() >= kMinArchitecture;
  };
  if (std::none_of(get_gpus().begin(), get_gpus().end(), is_supported)) {
    throw CudaError("no GPU has compute capability 7.5 or later");
  }
  get_compiler();
}

}  // namespace

Gpu& Gpu::get(int device_id) {
  std::deque<Gpu>& gpus = get_gpus();
  if (device_id == kCurrentDevice) {
    const std::optional<DeviceHandle> current = find_context_device();
    for (Gpu& gpu : gpus) {
      if (gpu.handle_ == current) return gpu;
    }
    device_id = 0;  // As in the CUDA runtime.
  }
  if (device_id < 0 || device_id >= std::ssize(gpus)) {
    throw CudaError("there is no device cuda:" + std::to_string(device_id) +
                    "; the device count is " + std::to_string(gpus.size()));
  }
  return gpus[device_id];
}

Gpu::Gpu(int device_id) : id_(device_id) {
  const Driver& driver = get_driver();
  driver.get_device(&handle_, device_id);
  int major = 0;
  int minor = 0;
  driver.get_device_attribute(&major, kComputeCapabilityMajor, handle_);
  driver.get_device_attribute(&minor, kComputeCapabilityMinor, handle_);
  architecture_ = 10 * major + minor;
}

Context Gpu::get_primary_context() {
  const std::lock_guard lock(mutex_);
  if (primary_context_ == nullptr) get_driver().retain_primary_context(&primary_context_, handle_);
  return primary_context_;
}

MemoryPool Gpu::get_scratch_pool() {
  const std::lock_guard lock(mutex_);
  if (scratch_pool_ == nullptr) {
    const RelaxedCaptureMode mode;
    const MemoryPoolProperties properties{.device = id_};
    get_driver().create_pool(&scratch_pool_, &properties);
    std::uint64_t threshold = UINT64_MAX;
    get_driver().set_pool_attribute(scratch_pool_, kPoolReleaseThreshold, &threshold);
  }
  return scratch_pool_;
}

ContextScope::ContextScope(Gpu& gpu) {
  if (find_context_device() == gpu.get_handle()) return;
  driver_.push_context(gpu.get_primary_context());
  has_pushed_ = true;
}

ContextScope::~ContextScope() {
  Context popped = nullptr;
  if (has_pushed_) driver_.pop_context.try_call(&popped);
}

bool is_capturing(Gpu& gpu, Stream stream) {
  const ContextScope scope(gpu);
  int status = 0;
  const int result = get_driver().get_capture_status.try_call(stream, &status);
  // The legacy stream, while a stream that synchronizes with it is capturing.
  if (result == kErrorCaptureImplicit) return true;
  get_driver().get_capture_status.check(result);
  return status != 0;
}

const Nvrtc& get_compiler() {
  int version = 0;
  get_driver().get_version(&version);
  return Nvrtc::get(version / 1000);
}

bool is_available() try {
  check_availability();
  return true;
} catch (const CudaError&) {
  return false;
}

void require_gpu(const char* function) { run_named(function, check_availability); }

int resolve_device(int device_id) {
  return device_id == kCurrentDevice ? Gpu::get(device_id).get_id() : device_id;
}

void order_streams(const char* function, int device_id, Stream earlier, Stream later) {
  run_named(function, [&] {
    Gpu& gpu = Gpu::get(device_id);
    if (is_capturing(gpu, earlier) || is_capturing(gpu, later)) {
      throw CudaError("a CUDA graph cannot capture a call whose arrays have different streams");
    }
    const ContextScope scope(gpu);
    const Driver& driver = get_driver();
    Event event = nullptr;
    driver.create_event(&event, kEventDisableTiming);
    const auto destroy = [&](Event created) { driver.destroy_event.try_call(created); };
    const std::unique_ptr<OpaqueEvent, decltype(destroy)> owner(event, destroy);
    driver.record_event(event, earlier);
    driver.wait_for_event(later, event, 0);
  });
}

}  // namespace tilewise::cuda
