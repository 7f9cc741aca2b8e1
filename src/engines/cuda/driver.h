// The CUDA driver, which is opened at its first use. The declarations follow cuda.h at
// version 12.0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewise/runtime.h"

namespace tilewise::cuda {

using DeviceHandle = int;
using DeviceAddress = std::uint64_t;
using Context = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using KernelHandle = struct OpaqueKernel*;
using Library = struct OpaqueLibrary*;
using MemoryPool = struct OpaqueMemoryPool*;

/// CUmemPoolProps, for a device's own memory.
struct MemoryPoolProperties {
  int allocation_type = 1;  // CU_MEM_ALLOCATION_TYPE_PINNED
  int handle_types = 0;
  int location_type = 1;  // CU_MEM_LOCATION_TYPE_DEVICE
  int device = 0;
  void* security_attributes = nullptr;
  unsigned char reserved[64] = {};
};

inline constexpr int kComputeCapabilityMajor = 75;  // CUdevice_attribute
inline constexpr int kComputeCapabilityMinor = 76;
inline constexpr int kPoolReleaseThreshold = 4;  // CUmemPool_attribute
inline constexpr int kCaptureModeRelaxed = 2;    // CUstreamCaptureMode
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr int kErrorCaptureImplicit = 906;  // CUresult

void* find_driver_function(const char* name);
[[noreturn]] void throw_driver_error(const char* name, int result);

template <class... Parameters>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name)
      : name_(name), address_(reinterpret_cast<decltype(address_)>(find_driver_function(name))) {}

  /// Throws CudaError on failure.
  void operator()(Parameters... parameters) const { check(try_call(parameters...)); }

  /// Returns the CUresult.
  int try_call(Parameters... parameters) const { return address_(parameters...); }

  void check(int result) const {
    if (result != 0) throw_driver_error(name_, result);
  }

 private:
  const char* name_;
  int (*address_)(Parameters...);
};

struct Driver {
  template <class... Parameters>
  using Function = DriverFunction<Parameters...>;

  Function<unsigned> initialize{"cuInit"};
  Function<int*> get_version{"cuDriverGetVersion"};
  Function<int*> count_devices{"cuDeviceGetCount"};
  Function<DeviceHandle*, int> get_device{"cuDeviceGet"};
  Function<int*, int, DeviceHandle> get_device_attribute{"cuDeviceGetAttribute"};

  Function<Context*, DeviceHandle> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Function<Context*> get_current_context{"cuCtxGetCurrent"};
  Function<DeviceHandle*> get_context_device{"cuCtxGetDevice"};
  Function<Context> push_context{"cuCtxPushCurrent"};
  Function<Context*> pop_context{"cuCtxPopCurrent"};

  Function<Library*, const void*, int*, void**, unsigned, int*, void**, unsigned> load_library{
      "cuLibraryLoadData"};
  Function<KernelHandle*, Library, const char*> get_kernel{"cuLibraryGetKernel"};
  Function<void**, KernelHandle> get_function{"cuKernelGetFunction"};
  // The grid's and the block's three extents, and then the bytes of shared memory.
  Function<KernelHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           Stream, void**, void**>
      launch_kernel{"cuLaunchKernel"};

  Function<Stream> synchronize_stream{"cuStreamSynchronize"};
  Function<Stream, int*> get_capture_status{"cuStreamIsCapturing"};
  Function<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
  Function<Event*, unsigned> create_event{"cuEventCreate"};
  Function<Event, Stream> record_event{"cuEventRecord"};
  Function<Stream, Event, unsigned> wait_for_event{"cuStreamWaitEvent"};
  Function<Event> destroy_event{"cuEventDestroy"};

  Function<DeviceAddress*, std::size_t, Stream> allocate{"cuMemAllocAsync"};
  Function<DeviceAddress*, std::size_t, MemoryPool, Stream> allocate_from_pool{
      "cuMemAllocFromPoolAsync"};
  Function<DeviceAddress, Stream> release{"cuMemFreeAsync"};
  Function<MemoryPool*, const MemoryPoolProperties*> create_pool{"cuMemPoolCreate"};
  Function<MemoryPool, int, void*> set_pool_attribute{"cuMemPoolSetAttribute"};
  Function<DeviceAddress, unsigned char, std::size_t, Stream> fill{"cuMemsetD8Async"};
  Function<void*, DeviceAddress, std::size_t, Stream> copy_to_host{"cuMemcpyDtoHAsync"};
  Function<DeviceAddress, const void*, std::size_t, Stream> copy_to_device{"cuMemcpyHtoDAsync"};
};

/// Initializes CUDA. Throws CudaError, with what to install, if that fails.
const Driver& get_driver();

inline DeviceAddress to_device_address(const void* pointer) {
  return reinterpret_cast<DeviceAddress>(pointer);
}

inline std::byte* to_pointer(DeviceAddress address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tilewise::cuda
