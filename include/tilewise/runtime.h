// The engines, and the CPU engine's process-wide settings, which are safe to use from any thread.
#pragma once

#include <string_view>

struct CUstream_st;

namespace tilewise {

/// What runs a call.
enum class Engine {
  automatic,  // The one for the tensors' device.
  cpu,
  cuda,
  ascend_sim,  // The Ascend C kernel, on the simulator. For dense operators on host tensors.
};

/// "automatic", "cpu", "cuda" or "ascend-sim".
std::string_view to_string(Engine engine);

/// Whether it can run here. For CUDA this starts the driver.
bool is_available(Engine engine);

/// cudaStream_t. Null is CUDA's default stream.
using Stream = CUstream_st*;

/// A call's optional last argument: an engine, or a stream for CUDA tensors.
struct ExecutionOptions {
  Engine engine = Engine::automatic;
  Stream stream = nullptr;

  constexpr ExecutionOptions(Engine requested_engine, Stream cuda_stream = nullptr)
      : engine(requested_engine), stream(cuda_stream) {}
  constexpr ExecutionOptions(Stream cuda_stream) : stream(cuda_stream) {}
};

/// Instruction sets, narrowest first. The baseline is SSE2 on x86-64 and NEON on AArch64.
enum class Isa { baseline, avx2, avx512 };

/// "baseline" ("neon" on AArch64), "avx2" or "avx512".
std::string_view to_string(Isa isa);

/// The set in use: the widest that the processor has, capped by the variable TILEWISE_ISA.
Isa instruction_set();

/// Replaces the cap that TILEWISE_ISA set, and returns the set now in use.
Isa cap_instruction_set(Isa cap);

/// The most threads that a call uses: OpenMP's count (OMP_NUM_THREADS) until set_num_threads is
/// called, and always 1 in a forked child.
int num_threads();

/// Throws ValueError unless `count` is from 1 to 1024.
void set_num_threads(int count);

/// Frees the CPU memory that is kept from freed results for later ones. That is at most 512 MiB,
/// and at most twice the most that results have held at once.
void empty_cache();

}  // namespace tilewise
