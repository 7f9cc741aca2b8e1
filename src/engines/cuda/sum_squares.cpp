// The sum of the squares of many tensors. kernels/cuda/sum_squares.h has its kernels.
#include <algorithm>

#include "engines/cuda/copy_operator.h"
#include "engines/cuda/engine.h"
#include "engines/cuda/indexer.h"
#include "engines/cuda/kernel_cache.h"
#include "engines/cuda/workspace.h"
#include "program/trace_operator.h"

namespace tilewise::cuda {
namespace {

// About eight times the blocks that an H100 holds at once. It bounds the scratch memory.
constexpr std::int64_t kTargetSquaresBlockCount = 1 << 14;

class SquareSum {
 public:
  SquareSum(const CallContext& context, detail::Tensors tensors, const TensorView& result)
      : context_(context), tensors_(tensors), result_(result), gpu_(Gpu::get(result.device_id())) {
    std::int64_t size = 0;
    for (const TensorView* tensor : tensors) size += tensor->size();
    const std::int64_t chunk_count =
        count_blocks(size, kSquaresChunkSize * kTargetSquaresBlockCount);
    block_size_ = kSquaresChunkSize * (chunk_count > 0 ? chunk_count : 1);
  }

  void run() {
    std::int64_t partial_count = 0;
    for (const TensorView* tensor : tensors_) {
      partial_count += count_blocks(tensor->size(), block_size_);
    }
    const std::byte* const partials =
        partial_count == 0 ? nullptr : context_.workspace.allocate(DType::float64, partial_count);
    next_partial_ = partials;
    for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16, DType::float64}) {
      add_tensors(dtype);
    }
    if (kernel_ == nullptr) {  // There are no elements.
      const ContextScope scope(gpu_);
      get_driver().fill(to_device_address(result_.data()), 0, sizeof(double), context_.stream);
      return;
    }
    const std::byte* const total = result_.data();
    launch(gpu_, context_.stream, kernel_->combine, 1, {&partials, &partial_count, &total},
           kMaxThreadCount);
  }

 private:
  void add_tensors(DType dtype) {
    const auto is_selected = [&](const TensorView* tensor) {
      return tensor->dtype() == dtype && tensor->size() > 0;
    };
    if (std::ranges::none_of(tensors_, is_selected)) return;
    const DType dtypes[] = {dtype, dtype};
    const ir::Trace& trace =
        ir::trace_operator(make_copy_operator(context_.function), nullptr, dtypes);
    kernel_ = &find_kernel(trace, kSumSquaresVariant, gpu_);
    for (const TensorView* tensor : tensors_) {
      if (is_selected(tensor)) add_tensor(*tensor);
    }
    flush_table();
  }

  void add_tensor(const TensorView& tensor) {
    const detail::Layout layout(std::array{&tensor, &tensor});
    const std::int64_t size = tensor.size();
    const std::int64_t block_count = count_blocks(size, block_size_);
    if (layout.is_contiguous()) {
      table_.entries[table_.entry_count++] = {table_block_count_, size, layout.origins[0]};
      table_block_count_ += block_count;
      if (table_.entry_count == std::ssize(table_.entries)) flush_table();
      return;
    }
    const IndexerArgument indexer(layout, 1);
    launch(gpu_, context_.stream, kernel_->sum_strided_squares, block_count,
           {indexer.get_data(), &size, &block_size_, &next_partial_});
    next_partial_ += block_count * sizeof(double);
  }

  void flush_table() {
    if (table_.entry_count == 0) return;
    launch(gpu_, context_.stream, kernel_->main, table_block_count_,
           {&table_, &block_size_, &next_partial_});
    next_partial_ += table_block_count_ * sizeof(double);
    table_.entry_count = 0;
    table_block_count_ = 0;
  }

  const CallContext& context_;
  detail::Tensors tensors_;
  const TensorView& result_;
  Gpu& gpu_;
  std::int64_t block_size_;
  const Kernel* kernel_ = nullptr;  // Of the latest dtype.
  const std::byte* next_partial_ = nullptr;
  SquaresTable table_{};
  std::int64_t table_block_count_ = 0;
};

}  // namespace

void sum_squares(const CallContext& context, detail::Tensors tensors, const TensorView& result) {
  run_named(context.function, [&] { SquareSum(context, tensors, result).run(); });
}

}  // namespace tilewise::cuda
