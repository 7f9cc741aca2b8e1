#include "engines/cuda/kernel_cache.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engines/cuda/row_stages.h"
#include "program/program_cache.h"
#include "tilewise/exponent.h"

namespace tilewise::cuda {
namespace {

struct KernelEntry {
  Variant variant;
  Kernel kernel;
};

constinit ir::ProgramCache<detail::AppendOnlyList<KernelEntry>> kernel_cache;
constinit detail::AppendOnlyList<UtilityKernels> utility_cache;

Library load_library(const std::string& source, Gpu& gpu) {
  const int architecture = gpu.get_architecture();
  if (architecture < kMinArchitecture) {
    throw CudaError("cuda:" + std::to_string(gpu.get_id()) + " is sm_" +
                    std::to_string(architecture) + " but must be sm_75 or later");
  }
  const std::string image = get_compiler().compile_image(source, architecture);
  const ContextScope scope(gpu);
  const RelaxedCaptureMode mode;
  Library library = nullptr;
  get_driver().load_library(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  return library;
}

KernelHandle load_kernel(Library library, const std::string& name, Gpu& gpu) {
  const ContextScope scope(gpu);
  const RelaxedCaptureMode mode;
  KernelHandle kernel = nullptr;
  get_driver().get_kernel(&kernel, library, ("tilewise_" + name).c_str());
  void* function = nullptr;
  get_driver().get_function(&function, kernel);  // Or else the first launch would load it.
  return kernel;
}

}  // namespace

Kernel::Kernel(const ir::Trace& trace, const Variant& variant, Gpu& gpu) {
  const ir::Program program = make_program(trace);
  geometry = choose_geometry(program, variant);
  arithmetic_dtype = get_arithmetic_dtype(program);
  max_fast_exponent_ =
      program.get_precision() == ir::Precision::half ? kMaxFast16BitExponent : kMaxFastExponent;
  for (const ir::Node& node : program.nodes) {
    if (node.opcode == ir::Opcode::exponent) exponent_slots_.push_back(get_slot(node));
  }
  Library library = load_library(generate_source(program, variant), gpu);
  main = load_kernel(library, get_name(variant.skeleton), gpu);
  if (variant.skeleton == Skeleton::sparse) {
    make_keys = load_kernel(library, "make_keys", gpu);
    sum_chunks = load_kernel(library, "sum_chunks", gpu);
  }
  if (variant.skeleton == Skeleton::sum_squares) {
    sum_strided_squares = load_kernel(library, "sum_strided_squares", gpu);
    combine = load_kernel(library, "combine", gpu);
  }
  if (variant.skeleton == Skeleton::reduction) {
    combine = load_kernel(library, "combine", gpu);
    const RowStages stages(program);
    stage_count = stages.get_stage_count();
    row_reduction_count = stages.get_reduction_count();
  }
}

std::vector<ir::Word> Kernel::convert_scalars(const ir::Trace& trace) const {
  static_assert(sizeof(Exponent) == sizeof(tilewise::Exponent));
  std::vector<ir::Word> words(std::max(trace.scalar_word_count, 1));
  std::copy_n(trace.scalars, trace.scalar_word_count, words.begin());
  for (const int slot : exponent_slots_) {
    const auto p = ir::read_scalar<tilewise::Exponent>(trace.scalars, slot);
    const bool is_fast = std::abs(p.high) <= max_fast_exponent_;
    const Exponent converted{p.high, p.low, p.odd ? -1 : (p.whole ? 1 : kNaN),
                             is_fast ? std::ldexp(1.0f, p.safe_binades) : 0};
    std::memcpy(&words[slot], &converted, sizeof converted);
  }
  return words;
}

const Kernel& find_kernel(const ir::Trace& trace, const Variant& variant, Gpu& gpu) {
  const auto is_match = [&](const KernelEntry& entry) { return entry.variant == variant; };
  const auto make_entry = [&] { return KernelEntry{variant, Kernel(trace, variant, gpu)}; };
  auto& entries = kernel_cache.find_or_insert(trace, gpu.get_architecture());
  return entries.find_or_insert(is_match, make_entry).kernel;
}

const UtilityKernels& find_utility_kernels(Gpu& gpu) {
  const auto is_match = [&](const UtilityKernels& kernels) {
    return kernels.architecture == gpu.get_architecture();
  };
  return utility_cache.find_or_insert(is_match, [&] {
    Library library = load_library(kUtilitySource, gpu);
    return UtilityKernels{gpu.get_architecture(), load_kernel(library, "fill_indices", gpu),
                          load_kernel(library, "upload", gpu),
                          load_kernel(library, "count_runs", gpu),
                          load_kernel(library, "number_runs", gpu)};
  });
}

void launch(Gpu& gpu, Stream stream, KernelHandle kernel, std::int64_t block_count,
            std::initializer_list<const void*> parameters, int thread_count) {
  if (block_count > INT32_MAX) {
    throw CudaError("the call needs " + std::to_string(block_count) +
                    " blocks but the limit is 2^31 - 1");
  }
  const ContextScope scope(gpu);
  get_driver().launch_kernel(kernel, block_count, 1, 1, thread_count, 1, 1, 0, stream,
                             const_cast<void**>(parameters.begin()), nullptr);
}

}  // namespace tilewise::cuda
