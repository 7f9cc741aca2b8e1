// Sparse calls: the division of their rows among threads.
#include <deque>

#include "engines/cpu/engine.h"
#include "engines/cpu/segment_update.h"

namespace tilewise::cpu {
namespace {

using detail::OperatorCall;
using detail::PerOperand;

constexpr std::int64_t kAccessesPerMiss = 16;  // What finding a row costs.
constexpr std::int64_t kTasksPerThread = 4;

template <class Index>
void update_rows(const Job& job, const detail::Call& call,
                 std::span<const Occurrence<Index>> sorted) {
  const std::int64_t max_width = StagingBuffer::get_capacity(std::ssize(call.tensors));
  RowLayout(call.tensors).for_each_segment(max_width, [&](auto get_segment) {
    using Segment = decltype(get_segment(0));
    SegmentUpdate<Segment, Index>(job, call.summed_operand, get_segment).run(sorted);
  });
}

std::int64_t get_row_count(const detail::Call& call) { return call.tensors[0]->shape()[0]; }

std::int64_t estimate_accesses(const detail::Call& call) {
  const std::int64_t row_size = call.tensors[0]->size() / get_row_count(call);
  return call.indices->size() * (row_size + kAccessesPerMiss) * std::ssize(call.tensors);
}

const Job& find_sparse_job(JobCache& jobs, const OperatorCall& call) {
  PerOperand<DType> dtypes = detail::get_dtypes(call.tensors);
  const std::span staged_dtypes(dtypes.data(), call.tensors.size());
  std::ranges::replace(staged_dtypes, ir::kRandomDType, DType::float32);
  staged_dtypes[call.summed_operand] = DType::float32;
  return jobs.find_or_insert(*call.op, call.params, staged_dtypes);
}

/// One partition of one call's rows.
template <class Index>
struct SparseTask {
  const OperatorCall* call;
  const Job* job;
  RowGroups<Index>* groups;
  int partition;
  std::int64_t cost;
};

template <class Index>
void sort_and_update(std::span<const OperatorCall> calls) {
  std::int64_t total_cost = 0;
  for (const OperatorCall& call : calls) total_cost += estimate_accesses(call);
  const int thread_count = choose_thread_count(total_cost);
  // Each partition reads all of its call's indices, so only a large call is divided.
  const std::int64_t max_task_cost = ceil_div(total_cost, thread_count * kTasksPerThread);

  JobCache jobs;
  std::deque<RowGroups<Index>> groups;
  std::vector<SparseTask<Index>> tasks;
  for (const OperatorCall& call : calls) {
    const std::int64_t cost = estimate_accesses(call);
    const int partition_count = std::min<std::int64_t>(ceil_div(cost, max_task_cost), thread_count);
    const Job& job = find_sparse_job(jobs, call);
    groups.emplace_back(*call.indices, get_row_count(call), partition_count);
    for (int partition = 0; partition < partition_count; ++partition) {
      tasks.push_back({&call, &job, &groups.back(), partition, cost / partition_count});
    }
  }
  std::ranges::sort(tasks, std::greater(), &SparseTask<Index>::cost);
  run_task_queue(thread_count, tasks.size(), [&](std::size_t index) {
    const SparseTask<Index>& task = tasks[index];
    update_rows(*task.job, *task.call, task.groups->sort(task.partition));
  });
}

}  // namespace

void run_sparse(std::span<const OperatorCall> calls) {
  const bool is_narrow = std::ranges::all_of(calls, [](const OperatorCall& call) {
    return fits_narrow_index(*call.indices, get_row_count(call));
  });
  is_narrow ? sort_and_update<std::uint32_t>(calls) : sort_and_update<std::int64_t>(calls);
}

}  // namespace tilewise::cpu
