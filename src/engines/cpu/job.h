// A kernel with its scalars, and the ways to run one over a call's memory.
#pragma once

#include <unordered_map>
#include <vector>

#include "call/layout.h"
#include "engines/cpu/kernel_cache.h"

namespace tilewise::cpu {

inline constexpr int kMaxLaneCount = get_lane_count(Isa::avx512);

struct Job {
  std::span<const Operand> operands;
  Kernel kernel;
  const ir::Word* scalars;
  detail::PerOperand<DType> dtypes;
};

/// Traces the formula. The job's scalars last until this thread's next trace.
Job make_job(const detail::Operator& op, const void* params,
             const detail::PerOperand<DType>& dtypes);

/// The jobs of several calls, each of which is traced once.
class JobCache {
 public:
  /// `dtypes` has an entry for each operand. The job lasts as long as the cache.
  const Job& find_or_insert(const detail::Operator& op, const void* params,
                            std::span<const DType> dtypes);

 private:
  struct Entry {
    const detail::Operator* op;
    std::vector<ir::Word> scalars;
    Job job;
  };

  std::unordered_multimap<const void*, Entry> entries_;  // By params.
};

/// For a call that accesses `bytes` of memory.
CachePolicy choose_cache_policy(std::int64_t bytes, bool is_output_cached);

/// Runs any number of consecutive elements, at any address, on the calling thread.
/// `staged_counters` is as in KernelCall, and is read up to a pack past the last element.
void run_consecutive(const Job& job, std::byte* const* data, std::int64_t count, CachePolicy policy,
                     const std::uint32_t* staged_counters = nullptr);

/// For any layout, whose dimensions it may reorder.
void run_strided(const Job& job, detail::Layout& layout);

}  // namespace tilewise::cpu
