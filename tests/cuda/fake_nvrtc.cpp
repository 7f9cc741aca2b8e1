// A libnvrtc.so.13 that compiles for the host. Its image is a size and then a shared library.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "tests/cuda/fibers.h"
#include "tilewise/float16.h"

namespace {

namespace fs = std::filesystem;
using tilewise::testing::FiberBlock;

constexpr int kSuccess = 0;
constexpr int kCompilationError = 6;
constexpr int kArchitectures[] = {75, 80, 90};

struct Program {
  std::string source;
  std::map<std::string, std::string> headers;
  std::string image;
};

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

std::string read_host_intrinsics() {
  return read_file(TILEWISE_SOURCE_DIR "/tests/cuda/host_intrinsics.h");
}

/// Exports a HostKernel for each kernel in the skeleton, which is the last file included.
std::string generate_exports(const Program& program) {
  std::istringstream include(program.source.substr(program.source.rfind("#include")));
  std::string word;
  include >> word >> std::quoted(word);
  std::istringstream skeleton(program.headers.at(word));
  std::ostringstream exports;
  exports << "namespace tilewise::cuda {\n";
  while (skeleton >> word) {
    const bool is_wide = word == "TILEWISE_WIDE_KERNEL";
    if (word != "TILEWISE_KERNEL" && !is_wide) continue;
    std::getline(skeleton >> word >> std::ws, word, '(');
    exports << "extern \"C\" [[gnu::visibility(\"default\")]] const HostKernel host_" << word
            << " = make_host_kernel<" << word << ", " << is_wide << ">(" << word << ");\n";
  }
  return exports.str() + "}\n";
}

bool run_command(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

bool compile_for_host(Program& program, const fs::path& directory) {
  program.headers.at("kernels/cuda/intrinsics.h") = read_host_intrinsics();
  for (const auto& [name, text] : program.headers) {
    fs::create_directories((directory / name).parent_path());
    std::ofstream(directory / name) << text;
  }
  std::ofstream(directory / "kernel.cpp") << program.source << generate_exports(program);

  Dl_info self{};
  dladdr(kArchitectures, &self);
  // A GPU faults on a misaligned access, so this traps on one.
  std::vector<std::string> command{TILEWISE_HOST_COMPILER,
                                   "-std=c++17",
                                   "-O1",
                                   "-w",
                                   "-pipe",
                                   "-shared",
                                   "-fPIC",
                                   "-nostdlib",
                                   "-fvisibility=hidden",
                                   "-ffp-contract=off",
                                   "-fno-math-errno",
                                   "-fno-strict-aliasing",
                                   "-fsanitize=alignment",
                                   "-fsanitize-undefined-trap-on-error",
                                   "-I",
                                   directory,
                                   "-I",
                                   TILEWISE_SOURCE_DIR,
                                   "-o",
                                   directory / "kernel.so",
                                   directory / "kernel.cpp",
                                   self.dli_fname};
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) command.emplace_back("-mfma");
#endif
  if (!run_command(command)) return false;
  const std::string library = read_file(directory / "kernel.so");
  const std::size_t size = library.size();
  program.image = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  return true;
}

/// Adds `error` with a sign that depends on the argument, as a worst case of the hardware.
float perturb(double exact, double error, float argument) {
  const bool is_positive = (std::bit_cast<std::uint32_t>(argument) * 0x9e3779b9U) >> 31 != 0;
  const auto result = static_cast<float>(exact + (is_positive ? error : -error));
  if (!std::isfinite(exact)) return static_cast<float>(exact);
  return std::fpclassify(result) == FP_SUBNORMAL ? 0 : result;
}

}  // namespace

extern "C" {

float approximate_reciprocal(float x) { return perturb(1.0 / x, 0x1p-24 / x, x); }

float approximate_exp2(float x) {
  const double exact = std::exp2(double{x});
  return perturb(exact, 0x1p-22 * exact, x);
}

float approximate_log2(float x) {
  const double exact = std::log2(double{x});
  return perturb(exact, 0x1p-22 * std::fmax(1, std::abs(exact)), x);
}

float widen_float16(unsigned short bits) { return std::bit_cast<tilewise::float16>(bits); }

unsigned pack_float16(float low, float high) {
  return tilewise::float16(low).bits | unsigned{tilewise::float16(high).bits} << 16;
}

void run_fibers(FiberBlock::ThreadFunction function, void** parameters, unsigned thread_count) {
  FiberBlock::get().run(function, parameters, thread_count);
}

void wait_at_barrier() { FiberBlock::get().wait_at_barrier(); }

double shuffle_xor(double value, unsigned distance) {
  return FiberBlock::get().shuffle_xor(value, distance);
}

int nvrtcVersion(int* major, int* minor) {
  // The version is in the disk cache's key, so it must change with whatever changes an image.
  std::string inputs = read_host_intrinsics() + read_file(__FILE__) + TILEWISE_HOST_COMPILER;
#ifdef __x86_64__
  inputs += __builtin_cpu_supports("fma") ? "fma" : "";
#endif
  *major = 13;
  *minor = 100 + static_cast<int>(std::hash<std::string>()(inputs) % 1000000);
  return kSuccess;
}

const char* nvrtcGetErrorString(int) { return "the host compiler failed"; }

int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return kSuccess;
}

int nvrtcGetSupportedArchs(int* architectures) {
  std::memcpy(architectures, kArchitectures, sizeof kArchitectures);
  return kSuccess;
}

int nvrtcCreateProgram(void** handle, const char* source, const char*, int header_count,
                       const char* const* texts, const char* const* names) {
  auto* const program = new Program{source, {}, {}};
  for (int i = 0; i < header_count; ++i) program->headers[names[i]] = texts[i];
  *handle = program;
  return kSuccess;
}

int nvrtcDestroyProgram(void** handle) {
  delete static_cast<Program*>(*handle);
  return kSuccess;
}

int nvrtcCompileProgram(void* handle, int, const char* const*) {
  std::string directory = fs::temp_directory_path() / "tilewise-nvrtc-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) return kCompilationError;
  const bool is_compiled = compile_for_host(*static_cast<Program*>(handle), directory);
  fs::remove_all(directory);
  return is_compiled ? kSuccess : kCompilationError;
}

int nvrtcGetCUBINSize(void* handle, std::size_t* size) {
  *size = static_cast<Program*>(handle)->image.size();
  return kSuccess;
}

int nvrtcGetCUBIN(void* handle, char* data) {
  static_cast<Program*>(handle)->image.copy(data, std::string::npos);
  return kSuccess;
}

// The host compiler writes its own log to stderr, and there is no PTX.
int nvrtcGetProgramLogSize(void*, std::size_t* size) {
  *size = 0;
  return kSuccess;
}
int nvrtcGetProgramLog(void*, char*) { return kSuccess; }
int nvrtcGetPTXSize(void*, std::size_t*) { return kCompilationError; }
int nvrtcGetPTX(void*, char*) { return kCompilationError; }

}  // extern "C"
