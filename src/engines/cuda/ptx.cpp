#include "engines/cuda/ptx.h"

#include <bit>
#include <charconv>
#include <functional>
#include <numeric>
#include <utility>

#include "engines/cuda/nvrtc.h"
#include "engines/cuda/reduction_plan.h"
#include "engines/cuda/source.h"
#include "tilewise/errors.h"

namespace tilewise::cuda {
namespace {

std::string compile_to_ptx(const ir::Program& program, const Variant& variant,
                           const std::string& architecture) {
  int number = 0;
  if (architecture.starts_with("sm_")) {
    std::from_chars(architecture.data() + 3, architecture.data() + architecture.size(), number);
  }
  if (architecture != "sm_" + std::to_string(number)) {
    throw ValueError("target is '" + architecture + "' but must be like 'sm_90'");
  }
  return Nvrtc::get().compile_ptx(generate_source(program, variant), number);
}

/// A view with no data, contiguous over `operand_axes`. Its rows are whole vectors.
TensorView make_example_view(DType dtype, ir::Axes operand_axes, ir::Axes pass_axes) {
  constexpr std::int64_t kRowLength = 1024;
  const int rank = std::max<int>(std::bit_width(pass_axes), 1);
  std::vector<std::int64_t> shape(rank, 1);
  std::vector<std::int64_t> strides(rank);
  std::int64_t stride = 1;
  for (int axis = 0; axis < rank; ++axis) {
    const int dim = rank - 1 - axis;
    if (pass_axes >> axis & 1) shape[dim] = axis == 0 ? kRowLength : 2;
    if (operand_axes >> axis & 1) strides[dim] = std::exchange(stride, stride * shape[dim]);
  }
  return {static_cast<void*>(nullptr), dtype, shape, strides};
}

}  // namespace

std::string generate_ptx(const ir::Program& program, const std::string& architecture) {
  return compile_to_ptx(program, {}, architecture);
}

std::string generate_ptx(const ir::Pass& pass, const std::string& architecture) {
  const ir::Axes pass_axes = std::accumulate(pass.operand_axes.begin(), pass.operand_axes.end(),
                                             pass.reduced_axes, std::bit_or());
  std::vector<TensorView> views;
  std::vector<const TensorView*> tensors;
  views.reserve(pass.operand_axes.size());
  tensors.reserve(pass.operand_axes.size());
  for (std::size_t i = 0; i < pass.operand_axes.size(); ++i) {
    views.push_back(
        make_example_view(pass.program.operands[i].dtype, pass.operand_axes[i], pass_axes));
    tensors.push_back(&views.back());
  }
  const Variant variant = pass.is_elementwise()
                              ? choose_dense_variant(detail::Layout(tensors), tensors)
                              : ReductionPlan(pass, tensors).variant;
  return compile_to_ptx(pass.program, variant, architecture);
}

}  // namespace tilewise::cuda
