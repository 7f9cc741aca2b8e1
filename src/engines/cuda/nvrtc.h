// NVRTC, which is opened at its first use.
#pragma once

#include <string>
#include <vector>

namespace tilewise::cuda {

/// Architectures are numbered as in sm_75.
inline constexpr int kMinArchitecture = 75;
inline constexpr int kMinMajorVersion = 12;
inline constexpr int kMaxMajorVersion = 13;

/// Where NVIDIA's wheels may be installed. Call it before any use of CUDA.
void set_package_directories(std::vector<std::string> directories);

class Nvrtc {
 public:
  /// The newest whose major version is at most `max_major_version`. Throws CudaError if none is
  /// installed.
  static const Nvrtc& get(int max_major_version = kMaxMajorVersion);

  std::string compile_ptx(const std::string& source, int architecture) const;

  /// What the driver loads: machine code, or PTX for a GPU that this NVRTC does not know. It is
  /// cached on disk.
  std::string compile_image(const std::string& source, int architecture) const;

 private:
  struct Api;
  enum class Format { cubin, ptx };

  explicit Nvrtc(void* library);
  std::string compile(const std::string& source, int architecture, Format format) const;

  const Api& api_;
  int version_;  // Such as 1209 for 12.9.
  std::vector<int> architectures_;
};

}  // namespace tilewise::cuda
