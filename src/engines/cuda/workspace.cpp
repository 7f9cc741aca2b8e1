#include "engines/cuda/workspace.h"

#include <vector>

#include "engines/cpu/row_groups.h"
#include "engines/cuda/device.h"
#include "engines/cuda/engine.h"

namespace tilewise::cuda {
namespace {

class DefaultWorkspace final : public Workspace {
 public:
  DefaultWorkspace(int device_id, Stream stream) : gpu_(Gpu::get(device_id)), stream_(stream) {}
  DefaultWorkspace(const DefaultWorkspace&) = delete;
  DefaultWorkspace& operator=(const DefaultWorkspace&) = delete;

  ~DefaultWorkspace() override {
    for (std::byte* memory : allocations_) release(memory, gpu_.get_id(), stream_);
  }

  std::byte* allocate(DType dtype, std::int64_t count) override {
    const ContextScope scope(gpu_);
    DeviceAddress address = 0;
    get_driver().allocate_from_pool(&address, count * size_of(dtype), gpu_.get_scratch_pool(),
                                    stream_);
    return allocations_.emplace_back(to_pointer(address));
  }

  SortedKeys sort(const TensorView& keys, std::int64_t limit) override {
    return keys.dtype() == DType::int32 ? sort_on_host<std::int32_t>(keys, limit)
                                        : sort_on_host<std::int64_t>(keys, limit);
  }

 private:
  template <class Key>
  SortedKeys sort_on_host(const TensorView& device_keys, std::int64_t limit) {
    const Driver& driver = get_driver();
    const ContextScope scope(gpu_);
    const std::size_t count = device_keys.size();
    const DeviceAddress key_address = to_device_address(device_keys.data());
    std::vector<Key> keys(count);
    driver.copy_to_host(keys.data(), key_address, count * sizeof(Key), stream_);
    driver.synchronize_stream(stream_);

    const TensorView view(keys);
    cpu::RowGroups<Key> groups(view, limit, 1);
    std::vector<std::int64_t> positions;
    positions.reserve(count);
    for (const auto [row, position] : groups.sort(0)) {
      keys[positions.size()] = row;
      positions.push_back(position);
    }

    // A copy from pageable memory has read its source when it returns.
    std::byte* const device_positions = allocate(DType::int64, device_keys.size());
    driver.copy_to_device(key_address, keys.data(), count * sizeof(Key), stream_);
    driver.copy_to_device(to_device_address(device_positions), positions.data(),
                          count * sizeof(std::int64_t), stream_);
    return {device_keys.data(), device_positions};
  }

  Gpu& gpu_;
  Stream stream_;
  std::vector<std::byte*> allocations_;
};

}  // namespace

std::unique_ptr<Workspace> make_default_workspace(int device_id, Stream stream) {
  return std::make_unique<DefaultWorkspace>(device_id, stream);
}

}  // namespace tilewise::cuda
