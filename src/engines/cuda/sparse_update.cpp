#include "engines/cuda/sparse_update.h"

#include <algorithm>
#include <numeric>

#include "call/checks.h"
#include "engines/cuda/indexer.h"
#include "program/trace_operator.h"

namespace tilewise::cuda {

SparseUpdate::SparseUpdate(const detail::OperatorCall& request, std::int64_t row_count)
    : call(request),
      launcher(call),
      index_count_(call.indices->size()),
      row_count_(row_count),
      row_size_(call.tensors[call.summed_operand]->size() / index_count_),
      variant_(
          choose_indexed_variant(Skeleton::sparse, call.tensors, call.summed_operand,
                                 std::max({row_count, index_count_, index_count_ * row_size_}))) {
  if (is_capturing(launcher.gpu, launcher.stream)) {
    throw CudaError(
        "a CUDA graph cannot capture a sparse call, which synchronizes to check its indices");
  }
  const ir::Trace& trace =
      ir::trace_operator(*call.op, call.params, detail::get_dtypes(call.tensors).data());
  kernel_ = &find_kernel(trace, variant_, launcher.gpu);
  scalars_ = kernel_->convert_scalars(trace);
}

void SparseUpdate::check_and_sort(std::span<SparseUpdate* const> updates) {
  Launcher& launcher = updates.front()->launcher;
  std::vector<std::int64_t> invalid_positions(updates.size());
  const std::size_t bytes = std::span(invalid_positions).size_bytes();
  std::byte* const on_device = launcher.get_workspace().allocate(DType::int64, std::ssize(updates));
  {
    const ContextScope scope(launcher.gpu);
    get_driver().fill(to_device_address(on_device), 0xff, bytes, launcher.stream);
  }
  for (std::size_t i = 0; i < updates.size(); ++i) {
    updates[i]->enqueue_sort(reinterpret_cast<UInt64*>(on_device) + i);
  }
  updates.front()->copy_to_host(invalid_positions.data(), on_device, bytes);
  for (std::size_t i = 0; i < updates.size(); ++i) {
    if (invalid_positions[i] >= 0) updates[i]->throw_index_error(invalid_positions[i]);
  }
}

std::int64_t SparseUpdate::renumber_rows(std::byte* rows) {
  Workspace& workspace = launcher.get_workspace();
  std::byte* const window_runs = workspace.allocate(DType::int64, count_windows());
  std::byte* const run_indices = workspace.allocate(get_key_dtype(), index_count_);
  const RunArguments arguments{.keys = sorted_.keys,
                               .key_count = index_count_,
                               .has_int64_keys = variant_.has_wide_index,
                               .window_runs = reinterpret_cast<Int64*>(window_runs),
                               .run_indices = run_indices,
                               .rows = reinterpret_cast<Int64*>(rows)};
  const UtilityKernels& kernels = find_utility_kernels(launcher.gpu);
  const std::int64_t block_count = count_blocks(count_windows(), kThreadCount);
  launch(launcher.gpu, launcher.stream, kernels.count_runs, block_count, {&arguments});

  // The host must wait for the total anyway, so it computes the prefix sums too.
  std::vector<std::int64_t> counts(count_windows());
  const std::size_t bytes = std::span(counts).size_bytes();
  copy_to_host(counts.data(), window_runs, bytes);
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  const ContextScope scope(launcher.gpu);
  get_driver().copy_to_device(to_device_address(window_runs), counts.data(), bytes,
                              launcher.stream);
  launch(launcher.gpu, launcher.stream, kernels.number_runs, block_count, {&arguments});
  sorted_.keys = run_indices;
  return counts.back();
}

void SparseUpdate::run() const {
  if (row_size_ == 0) return;
  const ColumnArguments columns(call.tensors);
  const SparseArguments arguments{sorted_.keys, reinterpret_cast<const Int64*>(sorted_.positions),
                                  chunk_sums_, index_count_, make_divisor(row_size_)};
  if (chunk_sums_ != nullptr) {
    launch(launcher.gpu, launcher.stream, kernel_->sum_chunks,
           count_blocks(count_windows() * row_size_, kThreadCount),
           {&arguments, columns.row_strides.data(), columns.indexer.get_data()});
  }
  launch(launcher.gpu, launcher.stream, kernel_->main,
         count_blocks(index_count_ * row_size_, kThreadCount),
         {scalars_.data(), &arguments, columns.row_strides.data(), columns.indexer.get_data()});
}

void SparseUpdate::enqueue_sort(UInt64* first_invalid_position) {
  Workspace& workspace = launcher.get_workspace();
  const TensorView& indices = *call.indices;
  const TensorView keys(workspace.allocate(get_key_dtype(), index_count_), get_key_dtype(),
                        {index_count_}, {}, Device::cuda, launcher.gpu.get_id());
  const KeyArguments arguments{.indices = indices.data(),
                               .index_stride = indices.strides()[0],
                               .index_count = index_count_,
                               .row_count = row_count_,
                               .has_int64_indices = indices.dtype() == DType::int64,
                               .keys = keys.data(),
                               .first_invalid_position = first_invalid_position};
  launch(launcher.gpu, launcher.stream, kernel_->make_keys,
         count_blocks(index_count_, kThreadCount), {&arguments});
  if (row_count_ == 0) return;  // Every index is invalid.

  sorted_ = workspace.sort(keys, row_count_);
  if (count_windows() > 1 && row_size_ > 0) {
    chunk_sums_ = workspace.allocate(kernel_->arithmetic_dtype, count_windows() * row_size_);
  }
}

void SparseUpdate::copy_to_host(void* destination, const std::byte* source,
                                std::size_t bytes) const {
  const ContextScope scope(launcher.gpu);
  get_driver().copy_to_host(destination, to_device_address(source), bytes, launcher.stream);
  get_driver().synchronize_stream(launcher.stream);
}

void SparseUpdate::throw_index_error(std::int64_t position) const {
  const TensorView& indices = *call.indices;
  const auto read = [&](auto row) -> std::int64_t {
    const std::int64_t offset = position * indices.strides()[0] * size_of(indices.dtype());
    copy_to_host(&row, indices.data() + offset, sizeof row);
    return row;
  };
  const bool is_int32 = indices.dtype() == DType::int32;
  detail::throw_index_error(*call.op, position,
                            is_int32 ? read(std::int32_t()) : read(std::int64_t()), row_count_);
}

}  // namespace tilewise::cuda
