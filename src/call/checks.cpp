#include "call/checks.h"

#include <algorithm>
#include <cmath>

#include "call/indices.h"
#include "call/overlap.h"
#include "engines/cuda/engine.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

// std::equal would call memcmp, which costs more than these few dimensions.
bool have_same_shape_from(int first_dim, const TensorView& a, const TensorView& b) {
  if (a.rank() != b.rank()) return false;
  for (int dim = first_dim; dim < a.rank(); ++dim) {
    if (a.shape()[dim] != b.shape()[dim]) return false;
  }
  return true;
}

std::string format_device(const TensorView& view) {
  if (!is_on_gpu(view)) return "cpu";
  return view.device_id() == kCurrentDevice ? "cuda" : "cuda:" + std::to_string(view.device_id());
}

bool are_on_same_gpu(const TensorView& a, const TensorView& b) {
  return a.device_id() == b.device_id() ||
         cuda::resolve_device(a.device_id()) == cuda::resolve_device(b.device_id());
}

/// Names an output that is the variable as the caller knows it.
const char* get_operand_name(const Operator& op, Tensors tensors, std::size_t i) {
  const bool is_variable = op.operands[0].role == Role::variable && tensors[i] == tensors[0];
  return op.operands[is_variable && op.operands[i].role == Role::output ? 0 : i].name;
}

inline void require_no_overlap(const char* function, Overlap found, const char* name,
                               const char* other, const char* rule) {
  if (found == Overlap::some)
    throw_error<ValueError>(function, name, " overlaps ", other, "; ", rule);
  if (found == Overlap::undecided) {
    throw_error<ValueError>(function, name,
                            " has strides too complex to determine whether it overlaps ", other,
                            "; pass a contiguous copy");
  }
}

bool may_be_same(Role written, Role other, Rows rows) {
  return (other == Role::input && rows == Rows::dense) ||
         (other == Role::variable && written == Role::output);
}

}  // namespace

void check_rank(const char* function, const char* name, int rank) {
  if (rank <= kMaxRank) return;
  throw_error<ValueError>(function, name, " has rank ", rank, " but the limit is ", kMaxRank);
}

void check_extents(const char* function, const char* name, const TensorView& view) {
  check_rank(function, name, view.rank());
  double size = 1;  // In double, which cannot overflow.
  double span = 0;
  for (int dim = 0; dim < view.rank(); ++dim) {
    const auto extent = static_cast<double>(view.shape()[dim]);
    if (extent < 0) {
      throw_error<ValueError>(function, name, " has shape ", view.shape(),
                              " but no extent may be negative");
    }
    if (extent > 1) {
      size *= extent;
      span += (extent - 1) * std::abs(static_cast<double>(view.strides()[dim]));
    }
  }
  if (std::max(size, span) > kMaxElements) {
    throw_error<ValueError>(function, name, " has shape ", view.shape(), " and strides ",
                            view.strides(), " but may span at most 2^56 elements");
  }
}

void check_view(const Operator& op, const char* name, const TensorView& view,
                const TensorView& lead) {
  const char* const function = op.name;
  if (view.device() != Device::cpu && view.device() != Device::cuda_host && !is_on_gpu(view)) {
    throw_error<ValueError>(function, name, " is on DLPack device type ",
                            static_cast<int>(view.device()), " but must be in CPU or CUDA memory");
  }
  if (is_on_gpu(view) != is_on_gpu(lead) || (is_on_gpu(view) && !are_on_same_gpu(view, lead))) {
    throw_error<ValueError>(function, name, " is on ", format_device(view), " but must be on ",
                            format_device(lead), ", like ", op.operands[0].name);
  }
  if (!view.is_contiguous()) check_extents(function, name, view);
  if (view.size() == 0) return;
  if (view.data() == nullptr) {
    throw_error<ValueError>(function, name, " has shape ", view.shape(), " but its data is null");
  }
  if (is_on_gpu(view) && !is_element_aligned(view)) {  // A GPU faults on such an access.
    throw_error<ValueError>(function, name, " is at address ", static_cast<void*>(view.data()),
                            " but on CUDA must be aligned to ", size_of(view.dtype()), " bytes");
  }
}

void check_tensors(const Operator& op, Tensors tensors, Rows rows) {
  const TensorView& lead = *tensors[0];
  const std::size_t main = op.find_main_operand(tensors.size());
  const DType main_type = tensors[main]->dtype();
  std::size_t first_state = tensors.size();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto [name, role] = op.operands[i];
    const TensorView& tensor = *tensors[i];
    const DType dtype = tensor.dtype();
    if (!is_kernel_dtype(dtype)) {
      throw_error<TypeError>(op.name, name, " is ", dtype,
                             " but must be float32, float16 or bfloat16");
    }
    check_view(op, name, tensor, lead);

    if (role == Role::state) first_state = std::min(first_state, i);
    const bool may_be_float32 = i == first_state;
    const std::size_t model = role == Role::state && !may_be_float32 ? first_state : main;
    if (dtype != tensors[model]->dtype() && !(may_be_float32 && dtype == DType::float32)) {
      throw_error<TypeError>(op.name, name, " is ", dtype, " but must be ", tensors[model]->dtype(),
                             ", like ", op.operands[model].name,
                             may_be_float32 && main_type != DType::float32 ? ", or float32" : "");
    }

    check_shape(op, tensors, i, rows);
  }
}

void check_shape(const Operator& op, Tensors tensors, std::size_t index, Rows rows) {
  const auto [name, role] = op.operands[index];
  const TensorView& tensor = *tensors[index];
  const bool by_row = rows == Rows::sparse && role == Role::input;
  const bool is_empty_list = tensor.rank() == 1 && tensor.shape()[0] == 0;
  if (have_same_shape_from(by_row ? 1 : 0, tensor, *tensors[0]) || (by_row && is_empty_list))
    return;
  throw_error<ValueError>(op.name, name, " has shape ", tensor.shape(), " but must match ",
                          op.operands[0].name, ", of shape ", tensors[0]->shape(),
                          by_row ? ", after the first dimension" : "");
}

void check_writes(const Operator& op, Tensors tensors, Rows rows) {
  std::array<AddressRange, kMaxOperands> ranges;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    ranges[i] = tensors[i]->size() == 0 ? AddressRange{} : get_address_range(*tensors[i]);
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Role role = op.operands[i].role;
    if (!is_written(role)) continue;
    const TensorView& written = *tensors[i];
    const char* const name = get_operand_name(op, tensors, i);
    if (written.read_only())
      throw_error<ValueError>(op.name, name, " is read-only but must be writable");
    if (written.size() == 0) continue;
    if (!written.is_contiguous()) {
      require_no_overlap(op.name, find_self_overlap(written), name, "itself",
                         "each element that is written needs memory of its own");
    }

    for (std::size_t j = 0; j < tensors.size(); ++j) {
      if (j == i || !ranges[i].intersects(ranges[j])) continue;
      const bool same_allowed = may_be_same(role, op.operands[j].role, rows);
      if (same_allowed && have_same_elements(written, *tensors[j])) continue;
      require_no_overlap(op.name, find_overlap(written, *tensors[j]), name,
                         get_operand_name(op, tensors, j),
                         same_allowed ? "they must be the very same view or share no element"
                                      : "they must share no element");
    }
  }
}

void check_indices(const Operator& op, Tensors tensors, const TensorView& indices,
                   std::optional<std::int64_t> row_count) {
  if (indices.dtype() != DType::int32 && indices.dtype() != DType::int64) {
    throw_error<TypeError>(op.name, "indices is ", indices.dtype(), " but must be int32 or int64");
  }
  check_view(op, "indices", indices, *tensors[0]);
  if (indices.rank() != 1) {
    throw_error<ValueError>(op.name, "indices has shape ", indices.shape(),
                            " but must have rank 1");
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorView& tensor = *tensors[i];
    const char* const name = get_operand_name(op, tensors, i);
    if (tensor.rank() == 0)
      throw_error<ValueError>(op.name, name, " has rank 0 but must have rows");
    if (op.operands[i].role == Role::input && tensor.shape()[0] != indices.size()) {
      throw_error<ValueError>(op.name, name, " has shape ", tensor.shape(), " but must have ",
                              indices.size(), " rows, one for each of indices");
    }
    if (op.operands[i].role != Role::input && tensor.shape()[0] != tensors[0]->shape()[0]) {
      throw_error<ValueError>(op.name, name, " has shape ", tensor.shape(), " but must have the ",
                              tensors[0]->shape()[0], " rows of ", op.operands[0].name);
    }
    if (is_written(op.operands[i].role) && tensor.size() > 0 && indices.size() > 0 &&
        get_address_range(tensor).intersects(get_address_range(indices))) {
      require_no_overlap(op.name, find_overlap(tensor, indices), name, "indices",
                         "they must share no element");
    }
  }
  if (is_on_gpu(indices)) return;
  const std::int64_t rows = row_count.value_or(tensors[0]->shape()[0]);
  for_each_index(indices, [&](std::int64_t position, std::int64_t row) {
    if (row < 0 || row >= rows) throw_index_error(op, position, row, rows);
  });
}

void throw_index_error(const Operator& op, std::int64_t position, std::int64_t row,
                       std::int64_t rows) {
  throw_error<IndexError>(op.name, "indices[", position, "] is ", row,
                          " but must be at least 0 and less than ", rows, ", the rows of ",
                          op.operands[0].name);
}

void check_engine(const Operator& op, const TensorView& lead, Engine engine) {
  if (engine == Engine::automatic || is_on_gpu(lead) == (engine == Engine::cuda)) return;
  if (engine == Engine::cuda) cuda::require_gpu(op.name);
  throw_error<ValueError>(
      op.name, "engine='", to_string(engine), "' requires ", op.operands[0].name, " on ",
      engine == Engine::cuda ? "a CUDA device" : "the CPU", "; got ", format_device(lead));
}

}  // namespace tilewise::detail
