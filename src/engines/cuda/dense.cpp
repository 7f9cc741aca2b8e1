// Dense calls: one launch for each call, or for a group of contiguous calls.
#include <algorithm>
#include <unordered_map>

#include "engines/cuda/engine.h"
#include "engines/cuda/indexer.h"
#include "engines/cuda/launcher.h"
#include "program/trace_operator.h"

namespace tilewise::cuda {
namespace {

using detail::Call;
using detail::Layout;
using detail::Operator;
using detail::OperatorCall;

const ir::Trace& trace_call(const Operator& op, const Call& call) {
  return ir::trace_operator(op, call.params, detail::get_dtypes(call.tensors).data());
}

std::int64_t count_blocks(std::int64_t size, const Kernel& kernel) {
  return cuda::count_blocks(size, kThreadCount * kernel.geometry.element_count);
}

void launch_dense(const Operator& op, const Call& call, const Layout& layout,
                  const Variant& variant) {
  Launcher launcher(call);
  const std::int64_t size = call.tensors[0]->size();
  const ir::Trace& trace = trace_call(op, call);
  const Kernel& kernel = find_kernel(trace, variant, launcher.gpu);
  const std::vector<ir::Word> words = kernel.convert_scalars(trace);
  const void* const scalars = launcher.prepare_argument(kernel, std::as_bytes(std::span(words)));
  if (variant.skeleton == Skeleton::elementwise) {
    launch(launcher.gpu, launcher.stream, kernel.main, count_blocks(size, kernel),
           {scalars, layout.origins.data(), &size});
    return;
  }
  const IndexerArgument indexer(layout, kernel.geometry.lane_count);
  const std::int64_t vector_count = size / kernel.geometry.lane_count;
  launch(launcher.gpu, launcher.stream, kernel.main, count_blocks(size, kernel),
         {scalars, launcher.prepare_argument(kernel, indexer.get_bytes()), &vector_count});
}

/// Calls on consecutive elements that have one kernel, scalars and stream, and so share launches.
class CallGroup {
 public:
  CallGroup(const OperatorCall& first, UInt64 input_mask)
      : first_(first), input_mask_(input_mask), gpu_(Gpu::get(first.tensors[0]->device_id())) {
    const ir::Trace& trace = trace_call(*first.op, first);
    kernel_ =
        &find_kernel(trace, {.skeleton = Skeleton::multi_tensor, .input_mask = input_mask}, gpu_);
    scalars_ = kernel_->convert_scalars(trace);
  }

  const char* get_name() const { return first_.op->name; }

  /// For a call with the same `params`.
  bool accepts(const OperatorCall& call, UInt64 input_mask) const {
    return call.op == first_.op && input_mask == input_mask_ &&
           call.options.stream == first_.options.stream &&
           call.tensors[0]->device_id() == first_.tensors[0]->device_id() &&
           std::ranges::equal(call.tensors, first_.tensors, {}, &TensorView::dtype,
                              &TensorView::dtype);
  }

  void add(const Layout& layout) {
    std::int64_t* word = table_.data() + entry_count_ * (2 + layout.operands);
    *word++ = block_count_;
    *word++ = layout.dims[0].extent;
    for (int i = 0; i < layout.operands; ++i) {
      *word++ = reinterpret_cast<std::int64_t>(layout.origins[i]);
    }
    block_count_ += count_blocks(layout.dims[0].extent, *kernel_);
    if (++entry_count_ == kernel_->geometry.capacity) flush();
  }

  void flush() {
    if (entry_count_ == 0) return;
    launch(gpu_, first_.options.stream, kernel_->main, block_count_,
           {scalars_.data(), table_.data(), &entry_count_});
    entry_count_ = 0;
    block_count_ = 0;
  }

 private:
  const OperatorCall& first_;
  UInt64 input_mask_;
  Gpu& gpu_;
  const Kernel* kernel_;
  std::vector<ir::Word> scalars_;
  std::array<std::int64_t, kMaxParameterBytes / sizeof(std::int64_t)> table_{};  // A TensorTable.
  int entry_count_ = 0;
  std::int64_t block_count_ = 0;
};

/// Keyed by the calls' `params`, so that a search is short however many groups there are.
using CallGroups = std::unordered_multimap<const void*, CallGroup>;

CallGroup& find_or_add_group(CallGroups& groups, const OperatorCall& call, UInt64 input_mask) {
  for (auto [group, end] = groups.equal_range(call.params); group != end; ++group) {
    if (group->second.accepts(call, input_mask)) return group->second;
  }
  return groups.emplace(call.params, CallGroup(call, input_mask))->second;
}

}  // namespace

void run_dense(const Operator& op, const Call& call) {
  const Layout layout(call.tensors);
  run_named(op.name,
            [&] { launch_dense(op, call, layout, choose_dense_variant(layout, call.tensors)); });
}

void run_multi_tensor(std::span<const OperatorCall> calls) {
  CallGroups groups;
  for (const OperatorCall& call : calls) {
    const Layout layout(call.tensors);
    const Variant variant = choose_dense_variant(layout, call.tensors);
    run_named(call.op->name, [&] {
      if (variant.skeleton == Skeleton::elementwise) {
        find_or_add_group(groups, call, variant.input_mask).add(layout);
      } else {
        launch_dense(*call.op, call, layout, variant);
      }
    });
  }
  for (auto& entry : groups) run_named(entry.second.get_name(), [&] { entry.second.flush(); });
}

}  // namespace tilewise::cuda
