#include "call/gathered_update.h"

#include "call/gradients.h"
#include "call/plan_runner.h"

namespace tilewise::detail {
namespace {

std::vector<std::int64_t> replace_row_count(Dims shape, std::int64_t row_count) {
  std::vector<std::int64_t> replaced(shape.begin(), shape.end());
  replaced[0] = row_count;
  return replaced;
}

}  // namespace

GatheredUpdate::GatheredUpdate(const Update& update)
    : update_(update),
      allocator_(update.context.function, *update.inputs[0], update.context.stream,
                 &update.context.workspace, memory_),
      sums_(allocator_.allocate(get_sum_dtype(update.inputs[0]->dtype()),
                                update.inputs[update.traced.count_written()]->shape())),
      rows_(allocator_.allocate(DType::int64, update.indices->shape())),
      distinct_count_(
          detail::coalesce_rows(update.context, *update.inputs[update.traced.count_written()],
                                *update.indices, update.inputs[0]->shape()[0], sums_, rows_)) {}

void GatheredUpdate::run() {
  if (distinct_count_ == 0) return;
  const TensorView rows = trim(rows_);
  const Tensors tables = update_.inputs.first(update_.traced.count_written());
  std::vector<TensorView> copies;
  copies.reserve(tables.size() + 1);  // So that they never move.
  std::vector<const TensorView*> inputs(update_.inputs.begin(), update_.inputs.end());
  for (std::size_t i = 0; i < tables.size(); ++i) {
    const TensorView& table = *tables[i];
    inputs[i] = &copies.emplace_back(
        allocator_.allocate(table.dtype(), replace_row_count(table.shape(), distinct_count_)));
    detail::gather_rows(update_.context, table, rows, copies[i]);
  }
  inputs[tables.size()] = &copies.emplace_back(trim(sums_));

  ProgramCall call = update_.make_call();
  call.gathered_rows = &rows;
  call.table_row_count = tables[0]->shape()[0];
  run_in_place(call, inputs);
  for (std::size_t i = 0; i < tables.size(); ++i) {
    detail::scatter_rows(update_.context, *tables[i], rows, copies[i]);
  }
}

TensorView GatheredUpdate::trim(const TensorView& tensor) const {
  return make_view_beside(tensor, tensor.data(), tensor.dtype(),
                          replace_row_count(tensor.shape(), distinct_count_));
}

}  // namespace tilewise::detail
