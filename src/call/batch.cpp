#include "call/batch.h"

#include <algorithm>

#include "call/checks.h"
#include "call/overlap.h"
#include "engines/cpu/engine.h"

namespace tilewise::detail {
namespace {

std::vector<OperatorCall> select_calls(std::span<const OperatorCall> calls, Rows rows,
                                       Device device) {
  std::vector<OperatorCall> selected;
  for (const OperatorCall& call : calls) {
    const bool is_sparse = call.indices != nullptr;
    if (is_sparse != (rows == Rows::sparse)) continue;
    if (is_on_gpu(*call.tensors[0]) != (device == Device::cuda)) continue;
    // A GPU must check the indices even into a table with no elements.
    const bool has_indices_to_check = is_sparse && device == Device::cuda;
    if (is_sparse && call.indices->size() == 0) continue;
    if (call.tensors[0]->size() > 0 || has_indices_to_check) selected.push_back(call);
  }
  return selected;
}

bool may_write_same_memory(std::span<const OperatorCall> calls) {
  std::vector<AddressRange> written;
  for (const OperatorCall& call : calls) {
    for (std::size_t i = 0; i < call.tensors.size(); ++i) {
      if (!is_written(call.op->operands[i].role)) continue;
      written.push_back(get_address_range(*call.tensors[i]));
    }
  }
  std::sort(written.begin(), written.end(), [](auto a, auto b) { return a.begin < b.begin; });
  return std::adjacent_find(written.begin(), written.end(),
                            [](auto a, auto b) { return a.intersects(b); }) != written.end();
}

void run_calls(void (*run)(std::span<const OperatorCall>), std::span<const OperatorCall> calls) {
  if (calls.size() > 1 && !may_write_same_memory(calls)) return run(calls);
  for (const OperatorCall& call : calls) run({&call, 1});
}

}  // namespace

Batch::Batch(std::span<const OperatorCall> calls)
    : dense_on_cpu_(select_calls(calls, Rows::dense, Device::cpu)),
      dense_on_gpu_(select_calls(calls, Rows::dense, Device::cuda)),
      sparse_on_cpu_(select_calls(calls, Rows::sparse, Device::cpu)),
      sparse_on_gpu_(select_calls(calls, Rows::sparse, Device::cuda)),
      gpu_plan_(sparse_on_gpu_) {}

void Batch::run() const {
  run_calls(cuda::run_multi_tensor, dense_on_gpu_);
  gpu_plan_.run();
  run_calls(cpu::run_multi_tensor, dense_on_cpu_);
  run_calls(cpu::run_sparse, sparse_on_cpu_);
}

}  // namespace tilewise::detail
