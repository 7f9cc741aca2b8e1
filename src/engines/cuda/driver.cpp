#include "engines/cuda/driver.h"

#include <dlfcn.h>

#include <string>

#include "tilewise/errors.h"

namespace tilewise::cuda {
namespace {

// Later versions give some of the same names other parameters.
constexpr int kApiVersion = 12000;
constexpr std::uint64_t kLegacyStream = 1;  // CU_GET_PROC_ADDRESS_LEGACY_STREAM
constexpr const char* kAdvice = "; install NVIDIA's driver, version 525 or later";

using GetProcAddress = int (*)(const char* name, void** address, int version, std::uint64_t flags,
                               int* status);

GetProcAddress open_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw CudaError(std::string("no CUDA driver: ") + dlerror() + kAdvice);
  void* const address = dlsym(library, "cuGetProcAddress_v2");
  if (address == nullptr) throw CudaError(std::string("libcuda.so.1 predates CUDA 12") + kAdvice);
  return reinterpret_cast<GetProcAddress>(address);
}

/// These come from a kernel that has run, and persist until the process exits.
bool is_sticky(int result) {
  return result == 700 || result == 702 || result == 710 || (result >= 714 && result <= 719);
}

}  // namespace

void* find_driver_function(const char* name) {
  static const GetProcAddress get_proc_address = open_driver();
  void* address = nullptr;
  int status = 0;
  if (get_proc_address(name, &address, kApiVersion, kLegacyStream, &status) != 0 || !address) {
    throw CudaError(std::string("libcuda.so.1 has no ") + name + kAdvice);
  }
  return address;
}

void throw_driver_error(const char* name, int result) {
  const char* description = nullptr;
  DriverFunction<int, const char**>("cuGetErrorString").try_call(result, &description);
  std::string message = std::string(name) +
                        " failed: " + (description != nullptr ? description : "unknown error") +
                        " (error " + std::to_string(result) + ')';
  if (is_sticky(result)) message += "; a kernel that ran earlier in this process caused it";
  throw CudaError(message);
}

const Driver& get_driver() {
  static const Driver driver = [] {
    const Driver loaded;
    loaded.initialize(0);
    return loaded;
  }();
  return driver;
}

}  // namespace tilewise::cuda
