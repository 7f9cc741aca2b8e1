// A libcuda.so.1 that enforces the driver's rules, and runs the fake NVRTC's kernels on the host.
#include "tests/cuda/fake_driver.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "tests/cuda/host_kernel.h"

extern "C" {
tilewise::testing::FakeDriverState fake_driver_state;
}

namespace {

using tilewise::testing::kFakeArchitectures;
using Stream = CUstream_st*;
using Address = std::uint64_t;

enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kNotInitialized = 3,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kNotFound = 500,
  kCaptureUnsupported = 900,
};

constexpr int kCaptureModeRelaxed = 2;

struct Context {
  int device_id;
};

struct Event {
  Stream stream = nullptr;
  std::size_t work_count = 0;
};

struct Pool {
  std::uint64_t release_threshold = 0;
};

auto& state = fake_driver_state;
std::mutex mutex;
bool is_initialized = false;
Context contexts[] = {{0}, {1}, {2}};
Pool pools[std::size(contexts)];
thread_local std::vector<Context*> context_stack;
thread_local int capture_mode = 0;

void* to_pointer(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class T, class Value>
Result set(T* destination, Value value) {
  *destination = value;
  return kSuccess;
}

Result check_stream(Stream stream) {
  if (state.sticky_error != 0) return static_cast<Result>(state.sticky_error);
  if (context_stack.empty()) return kInvalidContext;
  const bool is_foreign = stream && stream->device_id != context_stack.back()->device_id;
  return is_foreign ? kInvalidHandle : kSuccess;
}

Result enqueue(Stream stream, const std::function<void()>& work) {
  if (const Result result = check_stream(stream)) return result;
  stream == nullptr ? work() : stream->work.push_back(work);
  return kSuccess;
}

Result invalidate_capture(Stream stream) {
  stream->is_capture_invalidated = true;
  return kCaptureUnsupported;
}

Result synchronize(Stream stream) {
  if (const Result result = check_stream(stream)) return result;
  if (stream != nullptr && stream->is_capturing) return invalidate_capture(stream);
  if (stream != nullptr) stream->synchronize();
  ++state.synchronization_count;
  return kSuccess;
}

Result load_library(void** library, const char* image, int*, void**, unsigned, int*, void**,
                    unsigned) {
  if (state.capturing_stream != nullptr && capture_mode != kCaptureModeRelaxed) {
    return invalidate_capture(state.capturing_stream);
  }
  std::size_t size = 0;
  std::memcpy(&size, image, sizeof size);
  char path[] = P_tmpdir "/tilewise-kernel-XXXXXX";
  const int file = mkstemp(path);
  const bool is_written = write(file, image + sizeof size, size) == static_cast<ssize_t>(size);
  close(file);
  *library = is_written ? dlopen(path, RTLD_NOW) : nullptr;
  unlink(path);
  return *library != nullptr ? kSuccess : kInvalidImage;
}

Result get_kernel(void** kernel, void* library, const char* name) {
  *kernel = dlsym(library, (std::string("host_") + name).c_str());
  return *kernel != nullptr ? kSuccess : kNotFound;
}

Result launch_kernel(const HostKernel* kernel, unsigned block_count, unsigned, unsigned,
                     unsigned thread_count, unsigned, unsigned, unsigned, Stream stream,
                     void** parameters, void**) {
  if (const Result result = check_stream(stream)) return result;
  if (block_count == 0 || block_count > INT32_MAX) return kInvalidValue;
  ++state.launch_count;
  state.last_launch_device_id = context_stack.back()->device_id;
  std::vector<std::vector<char>> copies;
  for (int i = 0; i < kernel->parameter_count; ++i) {
    const auto* const begin = static_cast<const char*>(parameters[i]);
    copies.emplace_back(begin, begin + kernel->parameter_sizes[i]);
  }
  const unsigned first_block = block_count - std::min(block_count, state.max_block_count);
  return enqueue(stream, [=]() mutable {
    void* addresses[std::size(HostKernel().parameter_sizes)];
    for (std::size_t i = 0; i < copies.size(); ++i) addresses[i] = copies[i].data();
    for (unsigned block = block_count; block-- > first_block;) {
      kernel->run_block(addresses, block, thread_count);
    }
  });
}

Result allocate_from_pool(Address* address, std::size_t bytes, const Pool* pool, Stream stream) {
  if (const Result result = check_stream(stream)) return result;
  void* memory = nullptr;
  if (bytes == 0 || posix_memalign(&memory, 256, bytes) != 0) return kInvalidValue;
  std::memset(memory, 0x7f, bytes);
  ++state.allocation_count;
  if (pool == nullptr || pool->release_threshold == 0) ++state.unmapping_allocation_count;
  return set(address, reinterpret_cast<Address>(memory));
}

Result release(Address address, Stream stream) {
  if (const Result result = check_stream(stream)) return result;
  --state.allocation_count;
  state.last_free_device_id = context_stack.back()->device_id;
  return enqueue(stream, [=] { std::free(to_pointer(address)); });
}

Result copy_to_device(Address destination, const char* source, std::size_t bytes, Stream stream) {
  const std::string staged(source, bytes);
  return enqueue(stream, [=] { std::memcpy(to_pointer(destination), staged.data(), bytes); });
}

Result use_context(const Context* context) {
  state.used_device_mask |= 1U << context->device_id;
  return kSuccess;
}

/// The address of a function that locks, checks for cuInit, and calls the lambda.
template <bool kNeedsInitialization = true, class Lambda, class... Parameters>
void* wrap(Lambda, Result (Lambda::*)(Parameters...) const) {
  return reinterpret_cast<void*>(+[](Parameters... parameters) -> int {
    const std::lock_guard lock(mutex);
    return kNeedsInitialization && !is_initialized ? kNotInitialized : Lambda()(parameters...);
  });
}

template <bool kNeedsInitialization = true, class Lambda>
void* wrap(Lambda lambda) {
  return wrap<kNeedsInitialization>(lambda, &Lambda::operator());
}

template <auto kFunction, class... Parameters>
void* wrap_function(Result (*)(Parameters...)) {
  return wrap([](Parameters... parameters) { return kFunction(parameters...); });
}

// clang-format off
const std::map<std::string, void*> functions = {
    {"cuInit", wrap<false>([](unsigned) {
       is_initialized = state.initialization_result == 0;
       return static_cast<Result>(state.initialization_result);
     })},
    {"cuGetErrorString", wrap<false>([](int, const char** text) { return set(text, "fake error"); })},
    {"cuDriverGetVersion", wrap([](int* version) { return set(version, 13000); })},
    {"cuDeviceGetCount", wrap([](int* count) { return set(count, std::size(contexts)); })},
    {"cuDeviceGet", wrap([](int* device, int id) { return set(device, id); })},
    {"cuDeviceGetAttribute", wrap([](int* value, int attribute, int id) {
       return set(value, attribute == 75 ? kFakeArchitectures[id] / 10 : kFakeArchitectures[id] % 10);
     })},

    {"cuDevicePrimaryCtxRetain", wrap([](Context** context, int id) {
       return use_context(*context = &contexts[id]);
     })},
    {"cuCtxGetCurrent", wrap([](Context** context) {
       return set(context, context_stack.empty() ? nullptr : context_stack.back());
     })},
    {"cuCtxGetDevice", wrap([](int* id) {
       return context_stack.empty() ? kInvalidContext : set(id, context_stack.back()->device_id);
     })},
    {"cuCtxPushCurrent", wrap([](Context* context) {
       return use_context(context_stack.emplace_back(context));
     })},
    {"cuCtxPopCurrent", wrap([](Context** context) {
       if (context_stack.empty()) return kInvalidContext;
       *context = context_stack.back();
       context_stack.pop_back();
       return kSuccess;
     })},

    {"cuLibraryLoadData", wrap_function<load_library>(load_library)},
    {"cuLibraryGetKernel", wrap_function<get_kernel>(get_kernel)},
    {"cuKernelGetFunction", wrap([](void** function, void* kernel) {
       return context_stack.empty() ? kInvalidContext : set(function, kernel);
     })},
    {"cuLaunchKernel", wrap_function<launch_kernel>(launch_kernel)},

    {"cuStreamSynchronize", wrap_function<synchronize>(synchronize)},
    {"cuStreamIsCapturing", wrap([](Stream stream, int* status) {
       *status = stream != nullptr && stream->is_capturing;
       return check_stream(stream);
     })},
    {"cuThreadExchangeStreamCaptureMode", wrap([](int* mode) {
       std::swap(*mode, capture_mode);
       return kSuccess;
     })},
    {"cuEventCreate", wrap([](Event** event, unsigned) { return set(event, new Event); })},
    {"cuEventRecord", wrap([](Event* event, Stream stream) {
       *event = {stream, stream == nullptr ? 0 : stream->work.size()};
       return check_stream(stream);
     })},
    {"cuStreamWaitEvent", wrap([](Stream stream, Event* event, unsigned) {
       return enqueue(stream, [recorded = *event] {
         if (recorded.stream != nullptr) recorded.stream->run_until(recorded.work_count);
       });
     })},
    {"cuEventDestroy", wrap([](Event* event) {
       delete event;
       return kSuccess;
     })},

    {"cuMemAllocAsync", wrap([](Address* address, std::size_t bytes, Stream stream) {
       return allocate_from_pool(address, bytes, nullptr, stream);
     })},
    {"cuMemAllocFromPoolAsync", wrap_function<allocate_from_pool>(allocate_from_pool)},
    {"cuMemFreeAsync", wrap_function<release>(release)},
    {"cuMemPoolCreate", wrap([](Pool** pool, const int* properties) {
       return set(pool, &pools[properties[3]]);  // location.id
     })},
    {"cuMemPoolSetAttribute", wrap([](Pool* pool, int attribute, const std::uint64_t* value) {
       return attribute == 4 ? set(&pool->release_threshold, *value) : kInvalidValue;
     })},
    {"cuMemsetD8Async", wrap([](Address address, unsigned char value, std::size_t bytes, Stream stream) {
       return enqueue(stream, [=] { std::memset(to_pointer(address), value, bytes); });
     })},
    {"cuMemcpyDtoHAsync", wrap([](void* destination, Address source, std::size_t bytes, Stream stream) {
       return enqueue(stream, [=] { std::memcpy(destination, to_pointer(source), bytes); });
     })},
    {"cuMemcpyHtoDAsync", wrap_function<copy_to_device>(copy_to_device)},
};
// clang-format on

}  // namespace

extern "C" int cuGetProcAddress_v2(const char* name, void** address, int version,
                                   std::uint64_t flags, int*) {
  if (version != 12000 || flags != 1) return kInvalidValue;  // It has no other signatures.
  const auto found = functions.find(name);
  return set(address, found == functions.end() ? nullptr : found->second);
}
