#include "call/plan_runner.h"

#include <algorithm>
#include <memory_resource>

#include "call/checks.h"
#include "call/gradients.h"
#include "call/overlap.h"
#include "call/random_tensor.h"
#include "call/scratch_allocator.h"
#include "engines/ascend/engine.h"
#include "engines/cpu/engine.h"
#include "engines/cuda/engine.h"
#include "program/axes.h"
#include "program/builder.h"
#include "throw_error.h"

namespace tilewise::detail {
namespace {

using Extents = std::array<std::int64_t, kMaxRank>;

/// `value`, rounded to the sum of two floats.
Exponent make_exponent(double value) {
  Exponent exponent = Exponent::of(static_cast<float>(value));
  if (std::isfinite(exponent.high) && exponent.high != value) {
    exponent.low = static_cast<float>(value - exponent.high);
    exponent.whole = value == std::floor(value);
    exponent.odd = exponent.whole && std::fmod(value, 2) != 0;
  }
  return exponent;
}

/// Whether a pass reads an element of `input` after the same element of `output` is written.
bool is_read_after_write(const ir::Plan& plan, std::size_t input, std::size_t output) {
  bool is_written = false;
  for (const ir::PlannedPass& planned : plan.passes) {
    const ir::Axes all_axes = ir::get_all_axes(static_cast<int>(planned.extents.size()));
    bool reads = false;
    bool writes = false;
    bool has_all_axes = true;  // Any two parts are then the same view, or share no element.
    for (const ir::ArrayBinding& binding : planned.arrays) {
      if (binding.array != input && binding.array != output) continue;
      (binding.array == input ? reads : writes) = true;
      has_all_axes = has_all_axes && binding.axes == all_axes;
    }
    if (reads && (is_written || (writes && !has_all_axes))) return true;
    is_written = is_written || writes;
  }
  return false;
}

class PlanRunner {
 public:
  PlanRunner(const ProgramCall& call, const ir::Plan& plan, Tensors tensors)
      : call_(call),
        plan_(plan),
        tensors_(tensors),
        arrays_(tensors.begin(), tensors.end(), &memory_) {
    views_.reserve(plan.temporaries.size());  // So that they never move.
  }

  void run(Outputs outputs) {
    for (const ir::Temporary& temporary : plan_.temporaries) {
      arrays_.push_back(&views_.emplace_back(make_temporary(temporary)));
    }
    std::vector<TensorView> copies;
    if (outputs == Outputs::given) redirect_hazardous_outputs(copies);
    for (const ir::PlannedPass& planned : plan_.passes) run_pass(planned);
    for (std::size_t i = call_.program.input_count; i < tensors_.size(); ++i) {
      if (arrays_[i] != tensors_[i]) copy_tensor(*arrays_[i], *tensors_[i]);
    }
  }

 private:
  bool is_on_gpu() const { return detail::is_on_gpu(*tensors_[0]); }

  Extents get_shape(const ir::ExtentList& extents) const {
    Extents shape;
    std::transform(extents.rbegin(), extents.rend(), shape.begin(),
                   [&](ir::Extent extent) { return get_extent(tensors_, extent); });
    return shape;
  }

  TensorView make_temporary(const ir::Temporary& temporary) {
    const Extents extents = get_shape(temporary.extents);
    const Dims shape(extents.data(), temporary.extents.size());
    const bool is_random = temporary.content == ir::Content::random;
    if (is_random && call_.gathered_rows == nullptr) {
      const TensorView random =
          make_random_tensor(get_random_key(call_, temporary), shape, *tensors_[0]);
      if (!random.is_contiguous())
        check_extents(call_.program.name.c_str(), "a broadcast value", random);
      return random;
    }
    const TensorView tensor = allocator_.allocate(
        plan_.precision == ir::Precision::float64 ? DType::float64 : DType::float32, shape);
    if (is_random) gather_random_numbers(temporary, tensor);
    if (temporary.content == ir::Content::column_indices) fill_indices(tensor);
    return tensor;
  }

  void gather_random_numbers(const ir::Temporary& temporary, const TensorView& numbers) const {
    const TensorView& rows = *call_.gathered_rows;
    const ir::Extent row_extent = ir::make_extent(0, tensors_[0]->rank() - 1);
    const bool has_rows = !temporary.extents.empty() && temporary.extents.back() == row_extent;
    const std::int64_t row_count = has_rows ? rows.size() : 1;
    const std::int64_t row_size = numbers.size() / row_count;
    const TensorView random = make_random_tensor(get_random_key(call_, temporary), {}, numbers);
    detail::gather_rows(
        {call_.program.name.c_str(), call_.options.stream, *call_.workspace},
        make_view_beside(random, random.data(), random.dtype(), {call_.table_row_count, row_size},
                         {has_rows ? row_size : 0, 1}),
        make_view_beside(rows, rows.data(), rows.dtype(), {row_count}),
        make_view_beside(numbers, numbers.data(), numbers.dtype(), {row_count, row_size}));
  }

  void fill_indices(const TensorView& indices) const {
    if (indices.size() == 0) return;
    if (is_on_gpu())
      return cuda::fill_indices(call_.program.name.c_str(), indices, call_.options.stream);
    const auto fill = [&]<class T>(T* values) {
      for (std::int64_t i = 0; i < indices.size(); ++i) values[i] = static_cast<T>(i);
    };
    if (indices.dtype() == DType::float64) return fill(reinterpret_cast<double*>(indices.data()));
    fill(reinterpret_cast<float*>(indices.data()));
  }

  /// An output that would overwrite an input too soon is written to a temporary instead.
  void redirect_hazardous_outputs(std::vector<TensorView>& copies) {
    for (std::size_t output = call_.program.input_count; output < tensors_.size(); ++output) {
      const TensorView& tensor = *tensors_[output];
      for (std::size_t input = 0; input < call_.program.input_count; ++input) {
        if (!have_same_elements(tensor, *tensors_[input]) ||
            !is_read_after_write(plan_, input, output))
          continue;
        copies.reserve(tensors_.size());
        arrays_[output] = &copies.emplace_back(allocator_.allocate(tensor.dtype(), tensor.shape()));
        break;
      }
    }
  }

  /// The array, or its part, in the pass's shape.
  TensorView bind_array(const ir::ArrayBinding& binding, Dims shape) const {
    const TensorView& array = *arrays_[binding.array];
    const auto& operands = call_.program.program.operands;
    ir::Axes axes = binding.array < operands.size() ? operands[binding.array].axes
                                                    : ir::get_all_axes(array.rank());
    Extents strides;
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t& stride = strides[shape.size() - 1 - axis] = 0;
      if (!ir::has_axis(binding.axes, static_cast<int>(axis))) continue;
      stride = array.strides()[array.rank() - 1 - std::countr_zero(axes)];
      offset += binding.part_indices[axis] * shape[shape.size() - 1 - axis] * stride;
      axes &= axes - 1;
    }
    return make_view_beside(array, array.data() + offset * size_of(array.dtype()), array.dtype(),
                            shape, Dims(strides.data(), shape.size()));
  }

  void run_pass(const ir::PlannedPass& planned) {
    const ir::Pass& pass = *planned.pass;
    const Extents extents = get_shape(planned.extents);
    const Dims shape(extents.data(), planned.extents.size());
    if (std::ranges::count(shape, 0) > 0) return fill_empty_reductions(planned);

    std::pmr::vector<TensorView> views(&memory_);
    views.reserve(planned.arrays.size());
    PerOperand<const TensorView*> tensors;
    for (std::size_t i = 0; i < planned.arrays.size(); ++i) {
      tensors[i] = &views.emplace_back(bind_array(planned.arrays[i], shape));
    }
    if (!views[0].is_contiguous()) check_extents(pass.name, "a broadcast value", views[0]);
    std::pmr::vector<ir::Word> scalars(pass.params_size / sizeof(ir::Word), &memory_);
    bind_scalars(planned, call_.scalars, tensors_, scalars.data());
    const Call call{std::span(tensors).first(views.size()), scalars.data(), call_.options, nullptr,
                    call_.workspace};
    if (is_on_gpu()) return cuda::run_pass(pass, call);
    if (call.options.engine == Engine::ascend_sim) return ascend::run_dense(pass, call);
    cpu::run_pass(pass, call);
  }

  /// A pass over no elements may still have results: the identities of its reductions.
  void fill_empty_reductions(const ir::PlannedPass& planned) const {
    const std::vector<ir::Node>& nodes = planned.pass->program.nodes;
    for (const ir::Node& node : nodes) {
      if (node.opcode != ir::Opcode::store) continue;
      const ir::ArrayBinding& binding = planned.arrays[get_operand(node)];
      if (arrays_[binding.array]->size() == 0) continue;
      const std::size_t rank = planned.extents.size();
      Extents extents = get_shape(planned.extents);
      for (std::size_t axis = 0; axis < rank; ++axis) {
        if (!ir::has_axis(binding.axes, static_cast<int>(axis))) extents[rank - 1 - axis] = 1;
      }
      const TensorView array = bind_array(binding, Dims(extents.data(), rank));
      const ir::Opcode opcode = nodes[node.fields[0]].opcode;
      const bool is_max = opcode == ir::Opcode::reduce_max || opcode == ir::Opcode::row_max;
      assign_tensor(array, nullptr, is_max && array.dtype() != DType::boolean ? -kInfinity : 0);
    }
  }

  void copy_tensor(const TensorView& source, const TensorView& target) const {
    assign_tensor(target, &source, 0);
  }

  /// Sets `target` to `source`, or to `fill` if that is null.
  void assign_tensor(const TensorView& target, const TensorView* source, double fill) const {
    const TensorView& input = source != nullptr ? *source : target;
    ir::Builder builder;
    builder.reset(call_.program.name.c_str());
    const ir::Expression value = builder.add_input("out", input.dtype(), input.shape(), false);
    builder.add_output(source != nullptr ? value : builder.assign(value, builder.add_scalar(fill)),
                       target.dtype());
    const ProgramCall call{
        builder.finish(), {}, builder.get_scalars(), call_.options, call_.workspace};
    const std::array tensors{&input, &target};
    run_plan(call, choose_plan(call.program, tensors), tensors, Outputs::given);
  }

  const ProgramCall& call_;
  const ir::Plan& plan_;
  Tensors tensors_;
  // On the stack, because the heap would take much of a small call's time.
  alignas(std::max_align_t) std::array<std::byte, 16 << 10> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<const TensorView*> arrays_;  // The operands, and then the temporaries.
  std::pmr::vector<TensorView> views_{&memory_};
  ScratchAllocator allocator_{call_.program.name.c_str(), *tensors_[0], call_.options.stream,
                              call_.workspace, memory_};
};

}  // namespace

void bind_scalars(const ir::PlannedPass& planned, std::span<const double> scalars, Tensors inputs,
                  ir::Word* words) {
  const auto append = [&]<class T>(const T& value) {
    std::memcpy(words, &value, sizeof(T));
    words += sizeof(T) / sizeof(ir::Word);
  };
  const bool is_float64 = planned.pass->program.get_precision() == ir::Precision::float64;
  for (const ir::ScalarBinding& scalar : planned.scalars) {
    double value = scalar.counted_extents.empty() ? scalars[scalar.slot] - scalar.decrement : 1;
    for (const ir::Extent extent : scalar.counted_extents)
      value *= static_cast<double>(get_extent(inputs, extent));
    if (scalar.type == ir::Type::exponent) {
      append(make_exponent(value));
    } else if (is_float64) {
      append(value);
    } else {
      append(static_cast<float>(value));
    }
  }
}

void run_plan(const ProgramCall& call, const ir::Plan& plan, Tensors tensors, Outputs outputs) {
  PlanRunner(call, plan, tensors).run(outputs);
}

}  // namespace tilewise::detail
