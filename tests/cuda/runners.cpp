#include "tests/cuda/runners.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "call/call.h"
#include "call/overlap.h"
#include "engines/cuda/device.h"
#include "engines/cuda/engine.h"
#include "engines/cuda/workspace.h"

namespace tilewise::testing {
namespace {

bool is_gpu_requested() { return std::getenv("TILEWISE_TEST_GPU") != nullptr; }

/// The engine opens its libraries by name, and so finds those that are already loaded.
FakeDriverState* load_fake_libraries() {
  setenv("TILEWISE_CACHE_DIR", TILEWISE_TEST_CACHE_DIR, 0);
#ifdef TILEWISE_FAKE_DRIVER
  if (is_gpu_requested()) return nullptr;
  void* const driver = dlopen(TILEWISE_FAKE_DRIVER, RTLD_NOW);
  if (driver == nullptr || dlopen(TILEWISE_FAKE_NVRTC, RTLD_NOW) == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::abort();
  }
  return static_cast<FakeDriverState*>(dlsym(driver, "fake_driver_state"));
#else
  return nullptr;
#endif
}

FakeDriverState* const fake_driver = load_fake_libraries();

TensorView map_to_fake_device(const TensorView& view) { return make_cuda_view(view, view.data()); }

/// map(view) for each view.
struct MappedTensors {
  template <class Map>
  MappedTensors(std::span<const TensorView> tensors, Map map) {
    views.reserve(tensors.size());
    for (const TensorView& tensor : tensors) pointers.push_back(&views.emplace_back(map(tensor)));
  }

  std::vector<TensorView> views;
  std::vector<const TensorView*> pointers;
};

template <class Map>
void call_on_cuda(const detail::Operator& op, std::span<const TensorView> tensors,
                  const TensorView* indices, const void* params, Map map) {
  const MappedTensors mapped(tensors, map);
  if (indices != nullptr) {
    const TensorView mapped_indices = map(*indices);
    return detail::call_sparse(op, {mapped.pointers, params, Engine::automatic, &mapped_indices});
  }
  detail::call(op, mapped.pointers, params, Engine::cuda);
}

class DeviceCopies {
 public:
  explicit DeviceCopies(const std::vector<TensorView>& views) {
    std::vector<detail::AddressRange> ranges;
    for (const TensorView& view : views) {
      if (view.size() == 0 || view.dtype() == ir::kRandomDType) continue;
      ranges.push_back(detail::get_address_range(view));
    }
    std::sort(ranges.begin(), ranges.end(), [](auto a, auto b) { return a.begin < b.begin; });
    for (const detail::AddressRange range : ranges) {
      if (copies_.empty() || !copies_.back().host.intersects(range)) copies_.push_back({range});
      copies_.back().host.end = std::max(copies_.back().host.end, range.end);
    }
    for (Copy& copy : copies_) {
      // It ends where the tensor does, so that compute-sanitizer sees any access past that.
      const std::size_t padding = copy.host.begin % 64;
      const auto count = static_cast<std::int64_t>(padding + copy.count_bytes());
      copy.device = workspace_->allocate(DType::uint8, count) + padding;
      driver_.copy_to_device(cuda::to_device_address(copy.device),
                             cuda::to_pointer(copy.host.begin), copy.count_bytes(), nullptr);
    }
  }

  void copy_back() const {
    for (const Copy& copy : copies_) {
      driver_.copy_to_host(cuda::to_pointer(copy.host.begin), cuda::to_device_address(copy.device),
                           copy.count_bytes(), nullptr);
    }
    driver_.synchronize_stream(nullptr);
  }

  TensorView map(const TensorView& view) const {
    if (view.dtype() == ir::kRandomDType) return make_cuda_view(view, view.data());
    for (const Copy& copy : copies_) {
      if (view.size() == 0 || !copy.host.intersects(detail::get_address_range(view))) continue;
      return make_cuda_view(view,
                            copy.device + (cuda::to_device_address(view.data()) - copy.host.begin));
    }
    return make_cuda_view(view, nullptr);
  }

 private:
  struct Copy {
    detail::AddressRange host;
    std::byte* device = nullptr;

    std::size_t count_bytes() const { return host.end - host.begin; }
  };

  const cuda::Driver& driver_ = cuda::get_driver();
  cuda::ContextScope scope_{cuda::Gpu::get(0)};
  std::unique_ptr<cuda::Workspace> workspace_ = cuda::make_default_workspace(0, nullptr);
  std::vector<Copy> copies_;
};

}  // namespace

FakeDriverState* find_fake_driver() { return fake_driver; }

const char* find_skip_reason(reference::Runner runner) {
  if (runner == run_on_gpu && !is_gpu_requested()) return "TILEWISE_TEST_GPU is not set";
  if (runner == run_on_fake_driver && fake_driver == nullptr)
    return "the fake driver is not loaded";
  return nullptr;
}

void run_on_fake_driver(const detail::Operator& op, std::span<const TensorView> tensors,
                        const TensorView* indices, const void* params) {
  call_on_cuda(op, tensors, indices, params, map_to_fake_device);
}

void run_on_gpu(const detail::Operator& op, std::span<const TensorView> tensors,
                const TensorView* indices, const void* params) {
  std::vector<TensorView> views(tensors.begin(), tensors.end());
  if (indices != nullptr) views.push_back(*indices);
  const DeviceCopies copies(views);
  try {
    call_on_cuda(op, tensors, indices, params,
                 [&](const TensorView& view) { return copies.map(view); });
  } catch (const std::invalid_argument&) {
    copies.copy_back();  // So that the test can see that nothing has changed.
    throw;
  }
  copies.copy_back();
}

void run_on_cuda_tensors(std::span<const TensorView> views,
                         const std::function<void(detail::Tensors)>& run) {
  if (fake_driver != nullptr) return run(MappedTensors(views, map_to_fake_device).pointers);
  const DeviceCopies copies({views.begin(), views.end()});
  run(MappedTensors(views, [&](const TensorView& view) { return copies.map(view); }).pointers);
  copies.copy_back();
}

void run_pass_on_cuda(const ir::Pass& pass, std::span<const TensorView> tensors,
                      const void* scalars) {
  run_on_cuda_tensors(tensors, [&](detail::Tensors mapped) {
    cuda::run_pass(pass, {mapped, scalars, Engine::cuda});
  });
}

}  // namespace tilewise::testing
