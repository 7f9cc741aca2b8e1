#include "engines/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "engines/cuda/headers.h"
#include "jit/cache.h"
#include "tilewise/errors.h"

namespace tilewise::cuda {
namespace {

constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

// Statics here are never destroyed, since another thread may make a call during exit.
std::vector<std::string>& get_package_directories() {
  static auto& directories = *new std::vector<std::string>;
  return directories;
}

/// Prefers a copy that the process has loaded, then a wheel, then the loader's path, then a
/// toolkit.
void* open_version(int major_version) {
  const std::string name = "libnvrtc.so." + std::to_string(major_version);
  if (void* const library = dlopen(name.c_str(), kOpenFlags | RTLD_NOLOAD)) return library;

  std::vector<std::string> prefixes;
  for (const std::string& directory : get_package_directories()) {
    prefixes.push_back(directory + "/nvidia/" + (major_version == 12 ? "cuda_nvrtc" : "cu13") +
                       "/lib/");
  }
  prefixes.emplace_back();
  const char* const roots[] = {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                               std::getenv("CONDA_PREFIX"), "/usr/local/cuda"};
  for (const char* root : roots) {
    if (root == nullptr) continue;
    for (const char* directory : {"/lib64/", "/lib/"}) {
      prefixes.push_back(root + std::string(directory));
    }
  }
  for (const std::string& prefix : prefixes) {
    if (void* const library = dlopen((prefix + name).c_str(), kOpenFlags)) return library;
  }
  return nullptr;
}

void* open_library(int max_major_version) {
  for (int major_version = max_major_version; major_version >= kMinMajorVersion; --major_version) {
    if (void* const library = open_version(major_version)) return library;
  }
  throw CudaError(
      max_major_version == 12
          ? "the driver supports CUDA 12, but libnvrtc.so.12 was not found; run `pip install "
            "nvidia-cuda-nvrtc-cu12`, or install CUDA Toolkit 12 and set CUDA_HOME"
          : "neither libnvrtc.so.13 nor libnvrtc.so.12 was found; run `pip install "
            "nvidia-cuda-nvrtc`, or install the CUDA Toolkit and set CUDA_HOME");
}

/// Converts to a pointer to any function.
struct Symbol {
  void* library;
  const char* name;

  template <class Function>
  operator Function*() const {
    void* const address = dlsym(library, name);
    if (address == nullptr) throw CudaError(std::string("libnvrtc has no ") + name);
    return reinterpret_cast<Function*>(address);
  }
};

}  // namespace

/// The declarations of nvrtc.h. A result of 0 is success.
struct Nvrtc::Api {
  using Program = void*;

  void* library;
  int (*get_version)(int* major, int* minor) = Symbol{library, "nvrtcVersion"};
  const char* (*get_error_string)(int) = Symbol{library, "nvrtcGetErrorString"};
  int (*count_architectures)(int*) = Symbol{library, "nvrtcGetNumSupportedArchs"};
  int (*get_architectures)(int*) = Symbol{library, "nvrtcGetSupportedArchs"};
  int (*create_program)(Program*, const char* source, const char* name, int header_count,
                        const char* const* header_texts,
                        const char* const* header_names) = Symbol{library, "nvrtcCreateProgram"};
  int (*destroy_program)(Program*) = Symbol{library, "nvrtcDestroyProgram"};
  int (*compile_program)(Program, int option_count, const char* const* options) = Symbol{
      library, "nvrtcCompileProgram"};

  struct Output {
    int (*get_size)(Program, std::size_t*);
    int (*get_data)(Program, char*);
  };
  Output log{Symbol{library, "nvrtcGetProgramLogSize"}, Symbol{library, "nvrtcGetProgramLog"}};
  Output ptx{Symbol{library, "nvrtcGetPTXSize"}, Symbol{library, "nvrtcGetPTX"}};
  Output cubin{Symbol{library, "nvrtcGetCUBINSize"}, Symbol{library, "nvrtcGetCUBIN"}};

  void check(int result) const {
    if (result != 0) throw CudaError(std::string("NVRTC failed: ") + get_error_string(result));
  }

  std::string read(Program program, Output output) const {
    std::size_t size = 0;
    check(output.get_size(program, &size));
    std::string data(size, '\0');
    check(output.get_data(program, data.data()));
    return data;
  }

  std::string read_text(Program program, Output output) const {
    const std::string data = read(program, output);
    return data.substr(0, data.find('\0'));
  }
};

void set_package_directories(std::vector<std::string> directories) {
  get_package_directories() = std::move(directories);
}

const Nvrtc& Nvrtc::get(int max_major_version) {
  if (max_major_version < kMaxMajorVersion) {
    static const Nvrtc& older = *new Nvrtc(open_library(kMinMajorVersion));
    return older;
  }
  static const Nvrtc& newest = *new Nvrtc(open_library(kMaxMajorVersion));
  return newest;
}

Nvrtc::Nvrtc(void* library) : api_(*new Api{library}) {
  int major = 0;
  int minor = 0;
  api_.check(api_.get_version(&major, &minor));
  version_ = 100 * major + minor;

  int count = 0;
  api_.check(api_.count_architectures(&count));
  architectures_.resize(count);
  api_.check(api_.get_architectures(architectures_.data()));

  // NVRTC opens this file by name, and some wheels have no RUNPATH by which to find it.
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(api_.get_version), &info);
  const std::string builtins =
      "libnvrtc-builtins.so." + std::to_string(major) + '.' + std::to_string(minor);
  dlopen(std::filesystem::path(info.dli_fname).replace_filename(builtins).c_str(), kOpenFlags);
}

std::string Nvrtc::compile(const std::string& source, int architecture, Format format) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : get_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  Api::Program program = nullptr;
  api_.check(api_.create_program(&program, source.c_str(), "tilewise.cu",
                                 static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<Api::Program, decltype(api_.destroy_program)> owner(&program,
                                                                            api_.destroy_program);

  const std::string target = std::string("--gpu-architecture=") +
                             (format == Format::ptx ? "compute_" : "sm_") +
                             std::to_string(architecture);
  // The functions that kernels share with the CPU have no __device__ annotation.
  std::vector<const char*> options{target.c_str(), "--std=c++17", "--fmad=false",
                                   "--device-as-default-execution-space"};
  if (version_ >= 1204) options.push_back("--minimal");   // Compiles faster.
  if (version_ >= 1209) options.push_back("--no-cache");  // Its own cache calls cuInit.
  const int result =
      api_.compile_program(program, static_cast<int>(options.size()), options.data());
  if (result != 0) {
    throw CudaError(std::string("nvrtcCompileProgram failed: ") + api_.get_error_string(result) +
                    '\n' + api_.read_text(program, api_.log));
  }
  return format == Format::ptx ? api_.read_text(program, api_.ptx) : api_.read(program, api_.cubin);
}

std::string Nvrtc::compile_ptx(const std::string& source, int architecture) const {
  if (architecture < kMinArchitecture || std::ranges::count(architectures_, architecture) == 0) {
    std::string message = "target is sm_" + std::to_string(architecture) + " but must be one of";
    for (const int known : architectures_) {
      if (known >= kMinArchitecture) message += " sm_" + std::to_string(known);
    }
    throw ValueError(message);
  }
  return compile(source, architecture, Format::ptx);
}

std::string Nvrtc::compile_image(const std::string& source, int architecture) const {
  int target = kMinArchitecture;
  for (const int known : architectures_) {
    if (known <= architecture) target = std::max(target, known);
  }
  const Format format = target == architecture ? Format::cubin : Format::ptx;
  const char* const extension = format == Format::cubin ? ".cubin" : ".ptx";

  std::string key =
      "NVRTC " + std::to_string(version_) + " sm_" + std::to_string(target) + '\n' + source;
  for (const Header& header : get_headers()) key += header.text;
  if (auto entry = jit::read_cache(key, extension)) return std::move(entry->content);
  return jit::write_cache(key, extension, compile(source, target, format)).content;
}

}  // namespace tilewise::cuda
