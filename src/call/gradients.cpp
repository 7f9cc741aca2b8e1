#include "call/gradients.h"

#include "call/checks.h"
#include "engines/cpu/engine.h"
#include "engines/cpu/float_mode.h"
#include "program/dtypes.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

constexpr Operand kGradientOperands[] = {{"a gradient", Role::input}};

void check_gradient(const Operator& signature, const TensorView& gradient, const TensorView& lead) {
  if (!ir::is_floating(gradient.dtype())) {
    throw_error<TypeError>(signature.name, "a gradient is ", gradient.dtype(),
                           " but must be floating-point");
  }
  check_view(signature, "a gradient", gradient, lead);
}

}  // namespace

void sum_squares(const cuda::CallContext& context, Tensors tensors, const TensorView& result) {
  const Operator signature = make_signature(context.function, kGradientOperands);
  for (const TensorView* tensor : tensors) check_gradient(signature, *tensor, result);
  if (is_on_gpu(result)) return cuda::sum_squares(context, tensors, result);
  const cpu::StandardFloatMode mode;
  cpu::sum_squares(tensors, result);
}

void check_sparse_gradient(const char* function, const TensorView& gradient,
                           const TensorView& indices, std::int64_t row_count) {
  const Operator signature = make_signature(function, kGradientOperands);
  check_gradient(signature, gradient, gradient);
  check_indices(signature, std::array{&gradient}, indices, row_count);
}

std::int64_t coalesce_rows(const cuda::CallContext& context, const TensorView& values,
                           const TensorView& indices, std::int64_t row_count,
                           const TensorView& sums, const TensorView& rows) {
  if (indices.size() == 0) return 0;
  if (is_on_gpu(values))
    return cuda::coalesce_rows(context, values, indices, row_count, sums, rows);
  const cpu::StandardFloatMode mode;
  return cpu::coalesce_rows(values, indices, row_count, sums, rows);
}

void gather_rows(const cuda::CallContext& context, const TensorView& table, const TensorView& rows,
                 const TensorView& dense) {
  if (dense.size() == 0) return;
  if (is_on_gpu(table)) return cuda::gather_rows(context, table, rows, dense);
  cpu::gather_rows(table, rows, dense);
}

void scatter_rows(const cuda::CallContext& context, const TensorView& table, const TensorView& rows,
                  const TensorView& dense) {
  if (dense.size() == 0) return;
  if (is_on_gpu(table)) return cuda::scatter_rows(context, table, rows, dense);
  cpu::scatter_rows(table, rows, dense);
}

}  // namespace tilewise::detail
