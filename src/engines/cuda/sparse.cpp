// Sparse calls, and the row operations of the updates that are not elementwise.
#include <algorithm>

#include "engines/cuda/copy_operator.h"
#include "engines/cuda/engine.h"
#include "engines/cuda/indexer.h"
#include "engines/cuda/sparse_update.h"
#include "program/trace_operator.h"

namespace tilewise::cuda {
namespace {

/// From tensors[0] to tensors[1]. `rows` indexes tensors[table_operand].
void copy_rows(const CallContext& context, const std::array<const TensorView*, 2>& tensors,
               std::size_t table_operand, const TensorView& rows) {
  const std::int64_t size = tensors[1 - table_operand]->size();
  if (size == 0) return;
  run_named(context.function, [&] {
    Gpu& gpu = Gpu::get(rows.device_id());
    const ir::Trace& trace = ir::trace_operator(make_copy_operator(context.function), nullptr,
                                                detail::get_dtypes(tensors).data());
    const Variant variant =
        choose_indexed_variant(Skeleton::row_copy, tensors, table_operand, size);
    const ColumnArguments columns(tensors);
    const std::byte* const indices = rows.data();
    const std::int64_t index_count = rows.size();
    const Divisor row_size = make_divisor(size / index_count);
    launch(gpu, context.stream, find_kernel(trace, variant, gpu).main,
           count_blocks(size, kThreadCount),
           {&indices, &index_count, &row_size, columns.row_strides.data(),
            columns.indexer.get_data()});
  });
}

}  // namespace

SparsePlan::SparsePlan(std::span<const detail::OperatorCall> calls) {
  std::vector<SparseUpdate*> unchecked;
  for (const detail::OperatorCall& call : calls) {
    run_named(call.op->name, [&] {
      updates_.push_back(std::make_unique<SparseUpdate>(call, call.tensors[0]->shape()[0]));
    });
    unchecked.push_back(updates_.back().get());
  }
  for (auto first = unchecked.begin(); first != unchecked.end();) {
    const SparseUpdate& lead = **first;
    const auto last = std::stable_partition(first, unchecked.end(), [&](const auto* update) {
      return &update->launcher.gpu == &lead.launcher.gpu &&
             update->launcher.stream == lead.launcher.stream;
    });
    run_named(lead.call.op->name, [&] { SparseUpdate::check_and_sort({first, last}); });
    first = last;
  }
}

SparsePlan::~SparsePlan() = default;

void SparsePlan::run() const {
  for (const auto& update : updates_) run_named(update->call.op->name, [&] { update->run(); });
}

std::int64_t coalesce_rows(const CallContext& context, const TensorView& values,
                           const TensorView& indices, std::int64_t row_count,
                           const TensorView& sums, const TensorView& rows) {
  if (indices.size() == 0) return 0;
  return run_named(context.function, [&] {
    const detail::Operator copy = make_copy_operator(context.function);
    const std::array tensors{&values, &sums};
    const detail::OperatorCall call{
        {tensors, nullptr, context.stream, &indices, &context.workspace}, &copy};
    SparseUpdate update(call, row_count);
    SparseUpdate::check_and_sort(std::array{&update});
    const std::int64_t distinct_count = update.renumber_rows(rows.data());
    update.run();
    return distinct_count;
  });
}

void gather_rows(const CallContext& context, const TensorView& table, const TensorView& rows,
                 const TensorView& dense) {
  copy_rows(context, {&table, &dense}, 0, rows);
}

void scatter_rows(const CallContext& context, const TensorView& table, const TensorView& rows,
                  const TensorView& dense) {
  copy_rows(context, {&dense, &table}, 1, rows);
}

}  // namespace tilewise::cuda
