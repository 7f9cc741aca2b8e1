#include "engines/cpu/job.h"

#include <algorithm>
#include <cstring>

#include "program/trace_operator.h"

namespace tilewise::cpu {
namespace {

using detail::PerOperand;

// A shorter run loses more by its padded head than by stores that straddle cache lines.
constexpr std::int64_t kMinAlignedPacks = 128;

// Repeated, this is an ordinary number near 1 in every dtype, which keeps functions on their fast
// paths.
constexpr std::uint16_t kPadding = 0x3f80;

std::int64_t count_bytes_to_alignment(const Job& job, const std::byte* address) {
  const std::uintptr_t vector_bytes = job.kernel.lane_count;  // Four vectors of four-byte lanes.
  return static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(address) & (vector_bytes - 1));
}

bool has_aligned_outputs(const Job& job, const PerOperand<std::byte*>& data) {
  for (std::size_t i = 0; i < job.operands.size(); ++i) {
    const bool is_output = job.operands[i].role == Role::output;
    if (is_output && count_bytes_to_alignment(job, data[i]) != 0) return false;
  }
  return true;
}

void call_kernel(const Job& job, std::byte* const* data, std::int64_t count, CachePolicy policy,
                 const std::uint32_t* staged_counters) {
  job.kernel.function({.bytecode = job.kernel.bytecode,
                       .scalars = job.scalars,
                       .data = data,
                       .column_count = count,
                       .cache_policy = policy,
                       .staged_counters = staged_counters});
}

/// Runs `count` elements from `first`, fewer than a pack, in a padded copy. So no kernel has a
/// second copy of its formula for partial vectors.
void run_partial_pack(const Job& job, std::byte* const* data, std::int64_t first,
                      std::int64_t count, const std::uint32_t* staged_counters) {
  constexpr int kCapacity = kMaxLaneCount * sizeof(float);
  alignas(64) std::uint16_t buffers[kMaxOperands][kCapacity / sizeof kPadding];
  PerOperand<std::byte*> padded;
  for (std::size_t i = 0; i < job.operands.size(); ++i) {
    const std::int64_t size = size_of(job.dtypes[i]);
    if (job.dtypes[i] == ir::kRandomDType) {
      padded[i] = data[i] + first;
      continue;
    }
    padded[i] = reinterpret_cast<std::byte*>(buffers[i]);
    if (!is_read(job.operands[i].role)) continue;
    std::ranges::fill(buffers[i], kPadding);
    std::memcpy(padded[i], data[i] + first * size, count * size);
  }
  call_kernel(job, padded.data(), job.kernel.lane_count, CachePolicy::cached, staged_counters);
  for (std::size_t i = 0; i < job.operands.size(); ++i) {
    const std::int64_t size = size_of(job.dtypes[i]);
    if (!is_written(job.operands[i].role)) continue;
    std::memcpy(data[i] + first * size, padded[i], count * size);
  }
}

}  // namespace

Job make_job(const detail::Operator& op, const void* params, const PerOperand<DType>& dtypes) {
  const ir::Trace& trace = ir::trace_operator(op, params, dtypes.data());
  return {op.operands, find_kernel(trace), trace.scalars, dtypes};
}

const Job& JobCache::find_or_insert(const detail::Operator& op, const void* params,
                                    std::span<const DType> dtypes) {
  for (auto [match, end] = entries_.equal_range(params); match != end; ++match) {
    const Entry& entry = match->second;
    if (entry.op == &op && std::equal(dtypes.begin(), dtypes.end(), entry.job.dtypes.begin())) {
      return entry.job;
    }
  }
  const ir::Trace& trace = ir::trace_operator(op, params, dtypes.data());
  Entry& entry = entries_.emplace(params, Entry{&op, {}, {}})->second;
  entry.scalars.assign(trace.scalars, trace.scalars + trace.scalar_word_count);
  entry.job = {op.operands, find_kernel(trace), entry.scalars.data(), {}};
  std::ranges::copy(dtypes, entry.job.dtypes.begin());
  return entry.job;
}

void run_consecutive(const Job& job, std::byte* const* data, std::int64_t count, CachePolicy policy,
                     const std::uint32_t* staged_counters) {
  const std::size_t last = job.operands.size() - 1;
  const int lane_count = job.kernel.lane_count;
  std::int64_t head = 0;
  if (count >= kMinAlignedPacks * lane_count) {
    head = count_bytes_to_alignment(job, data[last]) / size_of(job.dtypes[last]);
  }
  const std::int64_t tail = (count - head) & (lane_count - 1);

  PerOperand<std::byte*> body;
  for (std::size_t i = 0; i <= last; ++i) body[i] = data[i] + head * size_of(job.dtypes[i]);
  if (policy == CachePolicy::streamed && !has_aligned_outputs(job, body)) {
    policy = CachePolicy::prefetched;
  }
  if (head > 0) run_partial_pack(job, data, 0, head, staged_counters);
  if (count >= lane_count) {
    call_kernel(job, body.data(), count - head - tail, policy, staged_counters);
  }
  if (tail > 0) run_partial_pack(job, data, count - tail, tail, staged_counters);
}

}  // namespace tilewise::cpu
