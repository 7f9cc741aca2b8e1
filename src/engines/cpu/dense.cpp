// Dense calls. Contiguous ones are divided evenly among the threads, several calls at a time.
#include <unistd.h>

#include "engines/cpu/engine.h"
#include "engines/cpu/job.h"
#include "engines/cpu/random.h"
#include "engines/cpu/threads.h"

namespace tilewise::cpu {
namespace {

using detail::Call;
using detail::Layout;
using detail::PerOperand;

// Threads take whole blocks, so that only the last of them has a tail.
constexpr std::int64_t kBlockSize = 256;
constexpr std::int64_t kMaxSmallCallSize = 16 * kBlockSize;

struct ContiguousRun {
  ContiguousRun(const Job& run_job, std::int64_t element_count, std::byte* const* operand_origins)
      : job(&run_job), count(element_count), origins(operand_origins) {
    for (std::size_t i = 0; i < job->operands.size(); ++i) block_cost += size_of(job->dtypes[i]);
  }

  const Job* job;
  std::int64_t count;
  std::byte* const* origins;    // For each operand.
  std::int64_t block_cost = 0;  // The bytes of one element of every operand.
};

std::int64_t get_cache_bytes() {
  static const std::int64_t bytes = [] {
    // A server reports the cache of a whole socket, of which a few cores get only a part.
    constexpr std::int64_t kMaxBytes = 32 << 20;
#ifdef _SC_LEVEL3_CACHE_SIZE
    const std::int64_t reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
    if (reported > 0) return std::min(reported, kMaxBytes);
#endif
    return kMaxBytes;
  }();
  return bytes;
}

CachePolicy choose_policy_for_runs(std::span<const ContiguousRun> runs) {
  bool is_output_cached = false;
  std::int64_t bytes = 0;
  for (const auto& [job, count, origins, block_cost] : runs) {
    for (std::size_t i = 0; i < job->operands.size(); ++i) {
      const bool is_alias = std::count(origins, origins + i, origins[i]) > 0;
      if (!is_alias) bytes += count * get_memory_size(job->dtypes[i]);
      is_output_cached = is_output_cached || (is_alias && job->operands[i].role == Role::output);
    }
  }
  return choose_cache_policy(bytes, is_output_cached);
}

/// Runs whichever of the blocks [first_block, end_block) the run has.
void run_blocks(const ContiguousRun& run, std::int64_t first_block, std::int64_t end_block,
                CachePolicy policy) {
  const std::int64_t begin = std::max<std::int64_t>(first_block, 0) * kBlockSize;
  const std::int64_t end = std::min(end_block * kBlockSize, run.count);
  if (begin >= end) return;
  PerOperand<std::byte*> data;
  for (std::size_t i = 0; i < run.job->operands.size(); ++i) {
    data[i] = run.origins[i] + begin * size_of(run.job->dtypes[i]);
  }
  run_consecutive(*run.job, data.data(), end - begin, policy);
}

void run_contiguous(std::span<const ContiguousRun> runs) {
  std::int64_t total_cost = 0;
  std::int64_t access_count = 0;
  for (const ContiguousRun& run : runs) {
    total_cost += ceil_div(run.count, kBlockSize) * run.block_cost;
    access_count += run.count * std::ssize(run.job->operands);
  }
  // Finding aliases takes time, and can only lower this bound.
  const bool is_cached = total_cost * kBlockSize <= get_cache_bytes();
  const CachePolicy policy = is_cached ? CachePolicy::cached : choose_policy_for_runs(runs);
  const auto run_slice = [&](std::int64_t begin, std::int64_t end) {
    std::int64_t offset = 0;
    for (const ContiguousRun& run : runs) {
      if (offset >= end) break;
      run_blocks(run, (begin - offset) / run.block_cost, (end - offset) / run.block_cost, policy);
      offset += ceil_div(run.count, kBlockSize) * run.block_cost;
    }
  };
  run_in_slices(choose_thread_count(access_count), total_cost, run_slice);
}

}  // namespace

CachePolicy choose_cache_policy(std::int64_t bytes, bool is_output_cached) {
  if (bytes <= get_cache_bytes()) return CachePolicy::cached;
  // Up to 1.5 times the cache size, enough stays in it that streaming stores are slower.
  is_output_cached = is_output_cached || bytes <= get_cache_bytes() * 3 / 2;
  return is_output_cached ? CachePolicy::prefetched : CachePolicy::streamed;
}

void run_dense(const detail::Operator& op, const Call& call) {
  const Job job = make_job(op, call.params, detail::get_dtypes(call.tensors));
  Layout layout(call.tensors);
  if (!layout.is_contiguous()) return run_strided(job, layout);
  const std::int64_t count = layout.dims[0].extent;
  if (count <= kMaxSmallCallSize) {
    return run_consecutive(job, layout.origins.data(), count, CachePolicy::cached);
  }
  run_contiguous(std::array{ContiguousRun(job, count, layout.origins.data())});
}

void run_multi_tensor(std::span<const detail::OperatorCall> calls) {
  std::size_t tensor_count = 0;
  for (const detail::OperatorCall& call : calls) tensor_count += call.tensors.size();
  std::vector<std::byte*> origins(tensor_count);
  std::byte** next_origins = origins.data();
  std::vector<ContiguousRun> runs;
  runs.reserve(calls.size());
  JobCache jobs;
  for (const detail::OperatorCall& call : calls) {
    PerOperand<DType> dtypes;
    std::ranges::transform(call.tensors, dtypes.begin(), &TensorView::dtype);
    const Job& job =
        jobs.find_or_insert(*call.op, call.params, {dtypes.data(), call.tensors.size()});
    Layout layout(call.tensors);
    if (layout.is_contiguous()) {
      runs.emplace_back(job, layout.dims[0].extent, next_origins);
      next_origins = std::copy_n(layout.origins.begin(), layout.operands, next_origins);
    } else {
      run_strided(job, layout);
    }
  }
  run_contiguous(runs);
}

}  // namespace tilewise::cpu
