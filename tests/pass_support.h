// Passes built by hand, their operands, and a plain float64 evaluation of them.
#pragma once

#include <functional>
#include <memory>

#include "engines/cpu/engine.h"
#include "kernels/program/tracer.h"
#include "program/float64.h"
#include "program/pass.h"
#include "program/passes.h"
#include "tests/support.h"

namespace tilewise::testing {

using Values = std::vector<ir::Value>;

inline constexpr ir::Axes kAllAxes = 0xffff;
inline constexpr ir::Axes kLastAxis = 1;
inline constexpr ir::Axes kRowAxes = kAllAxes & ~kLastAxis;

inline ir::Value record_row_sum(ir::Value x) {
  return ir::record<ir::Value>(ir::Opcode::row_sum, x);
}
inline ir::Value record_row_max(ir::Value x) {
  return ir::record<ir::Value>(ir::Opcode::row_max, x);
}
inline ir::Value record_sum(ir::Value x) {
  return ir::record<ir::Value>(ir::Opcode::reduce_sum, x);
}
inline ir::Value record_max(ir::Value x) {
  return ir::record<ir::Value>(ir::Opcode::reduce_max, x);
}

/// The pass's only scalar, whose value is kScalarValue.
inline ir::Value record_scalar() {
  return ir::Value(
      ir::NodeRef{ir::Tracer::get_current().record({ir::Opcode::scalar, ir::Type::scalar, {0}})});
}
inline constexpr double kScalarValue = 0.375;

struct PassFormula {
  const char* name;
  std::vector<ir::Axes> input_axes;
  std::vector<ir::Axes> output_axes;
  ir::Axes reduced_axes;
  std::function<Values(const Values&)> compute;
};

/// `dtypes` are those of the inputs and then the outputs. `rank` limits the formula's axes.
inline std::unique_ptr<ir::Pass> make_pass(const PassFormula& formula, int rank,
                                           const std::vector<DType>& dtypes,
                                           ir::Precision precision = ir::Precision::single) {
  const std::unique_ptr<ir::Trace> trace(new ir::Trace);  // make_unique would clear all of it.
  {
    ir::Tracer tracer(*trace, ir::Tracer::Constants::literals);
    tracer.record({ir::Opcode::precision, ir::Type::none, {static_cast<ir::Word>(precision)}});
    Values inputs;
    int operand = 0;
    for (; operand < std::ssize(formula.input_axes); ++operand) {
      inputs.emplace_back(ir::NodeRef{tracer.record_load(operand, dtypes[operand])});
    }
    for (const ir::Value output : formula.compute(inputs)) {
      tracer.record_store(output.id, operand, dtypes[operand]);
      ++operand;
    }
  }
  const ir::Axes present_axes = (1U << rank) - 1;
  std::vector<ir::Axes> axes = formula.input_axes;
  axes.insert(axes.end(), formula.output_axes.begin(), formula.output_axes.end());
  for (ir::Axes& operand_axes : axes) operand_axes &= present_axes;
  return std::make_unique<ir::Pass>(formula.name, make_program(*trace), axes,
                                    formula.reduced_axes & present_axes);
}

/// Calls visit(T()) for the element type T of `dtype`.
template <class Visit>
void visit_element_type(DType dtype, Visit visit) {
  const auto visit_match = [&](auto... zeros) {
    ((dtype_of<decltype(zeros)> == dtype ? visit(zeros) : void()), ...);
  };
  visit_match(float(), double(), float16(), bfloat16(), bool(), std::int8_t(), std::int16_t(),
              std::int32_t(), std::int64_t(), std::uint8_t(), std::uint16_t(), std::uint32_t(),
              std::uint64_t());
}

/// The elements of a view, in row-major order of its indices.
inline std::vector<double> read_elements(const TensorView& view) {
  std::vector<double> values;
  visit_element_type(view.dtype(), [&](auto element) {
    for (const std::byte* address : list_addresses(view)) {
      std::memcpy(&element, address, sizeof element);
      values.push_back(static_cast<double>(element));
    }
  });
  return values;
}

/// Sets each element to generate(), which the dtype must be able to hold.
inline void write_elements(const TensorView& view, const std::function<double()>& generate) {
  visit_element_type(view.dtype(), [&]<class T>(T) {
    for (std::byte* const address : list_addresses(view)) {
      const auto element = static_cast<T>(generate());
      std::memcpy(address, &element, sizeof element);
    }
  });
}

/// The tensors of one call, with random inputs. They are row-major unless `has_random_strides`.
struct PassOperands {
  PassOperands(const ir::Pass& pass, const Shape& shape, const std::vector<DType>& dtypes,
               bool has_random_strides, std::mt19937& rng) {
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      const bool is_input = pass.operands[i].role == Role::input;
      const auto has_axis = [&](std::size_t dim) {
        return (pass.operand_axes[i] >> (shape.size() - 1 - dim) & 1) != 0;
      };
      Shape extents = shape;
      for (std::size_t dim = 0; dim < shape.size(); ++dim)
        extents[dim] = has_axis(dim) ? shape[dim] : 1;
      RandomLayout layout(extents, is_input, rng);
      if (!has_random_strides) {
        layout.offset = 0;
        layout.storage_size = 1;
        for (std::size_t dim = shape.size(); dim-- > 0;) {
          layout.strides[dim] =
              std::exchange(layout.storage_size, layout.storage_size * extents[dim]);
        }
      }
      for (std::size_t dim = 0; dim < shape.size(); ++dim) layout.strides[dim] *= has_axis(dim);
      const std::int64_t size = size_of(dtypes[i]);
      std::byte* const data = storage.emplace_back(layout.storage_size * size).data();
      views.emplace_back(data + layout.offset * size, dtypes[i], shape, layout.strides);
      if (is_input) fill_randomly(views.back(), rng);
    }
  }

  static void fill_randomly(const TensorView& view, std::mt19937& rng) {
    const std::string name = to_string(view.dtype());
    const double low = name.starts_with("uint") ? 0 : -3;
    write_elements(view, [&] {
      return view.dtype() == DType::boolean ? rng() % 2 : low + 0x1p-32 * rng() * (3 - low);
    });
  }

  std::vector<std::vector<std::byte>> storage;
  std::vector<TensorView> views;
};

/// Runs it on the target under test.
inline void run_pass(const ir::Pass& pass, const std::vector<TensorView>& views) {
  const double wide = kScalarValue;
  const float narrow = kScalarValue;
  const void* scalars = &narrow;
  if (pass.program.get_precision() == ir::Precision::float64) scalars = &wide;
  if (engine == Engine::cuda) return run_pass_on_cuda(pass, views, scalars);
  std::vector<const TensorView*> tensors;
  tensors.reserve(views.size());
  for (const TensorView& view : views) tensors.push_back(&view);
  cpu::run_pass(pass, {tensors, scalars});
}

/// A node's value at each index of the pass's shape, and the magnitude that its error scales with.
struct ReferenceValues {
  std::vector<double> values;
  double magnitude = 0;
};

/// Gives each element the reduction over its `axes`.
inline ReferenceValues reduce_reference(const ReferenceValues& source, bool is_max, ir::Axes axes,
                                        std::span<const std::int64_t> shape) {
  std::vector<std::size_t> groups{0};
  std::size_t group_count = 1;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    const bool is_kept = (axes >> (shape.size() - 1 - dim) & 1) == 0;
    std::vector<std::size_t> expanded;
    for (const std::size_t group : groups) {
      for (std::int64_t i = 0; i < shape[dim]; ++i) {
        expanded.push_back(is_kept ? group * shape[dim] + i : group);
      }
    }
    groups = expanded;
    if (is_kept) group_count *= shape[dim];
  }
  std::vector<double> totals(group_count, is_max ? -HUGE_VAL : 0);
  std::vector<double> magnitudes(group_count);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const double value = source.values[i];
    double& total = totals[groups[i]];
    total = !is_max ? total + value : (value > total || std::isnan(value) ? value : total);
    if (std::isfinite(value)) magnitudes[groups[i]] += std::fabs(value);
  }
  ReferenceValues result{{}, is_max ? 0 : std::ranges::max(magnitudes)};
  for (const std::size_t group : groups) result.values.push_back(totals[group]);
  return result;
}

/// For each operand, what the pass stores to it. Inputs have no values.
inline std::vector<ReferenceValues> evaluate_reference(const ir::Pass& pass,
                                                       const std::vector<TensorView>& views) {
  using ir::Opcode;
  std::vector<ReferenceValues> results;
  std::vector<ReferenceValues> outputs(views.size());
  for (const ir::Node& node : decompose_for_float64(pass.program).nodes) {
    const auto arguments = get_arguments(node);
    const bool is_max = node.opcode == Opcode::row_max || node.opcode == Opcode::reduce_max;
    const bool is_row_reduction = node.opcode == Opcode::row_max || node.opcode == Opcode::row_sum;
    ReferenceValues result;
    if (node.opcode == Opcode::load) {
      result.values = read_elements(views[get_operand(node)]);
    } else if (node.opcode == Opcode::store) {
      outputs[get_operand(node)] = results[arguments[0]];
    } else if (is_uniform(node)) {
      result.values.assign(views[0].size(),
                           node.opcode == Opcode::literal ? get_literal_value(node) : kScalarValue);
    } else if (is_shape_operation(node.opcode)) {
      result = reduce_reference(results[arguments[0]], is_max,
                                is_row_reduction ? kLastAxis : pass.reduced_axes, views[0].shape());
    } else if (node.opcode != Opcode::precision) {
      const auto get_values = [&](std::size_t i) {
        return results[arguments[std::min(i, arguments.size() - 1)]].values.data();
      };
      const double *a = get_values(0), *b = get_values(1), *c = get_values(2);
      double (*function)(double, double, double) = nullptr;
      ir::visit_float64_function(node.opcode, [&](auto lambda) { function = lambda; });
      for (std::int64_t i = 0; i < views[0].size(); ++i) {
        result.values.push_back(function(a[i], b[i], c[i]));
      }
    }
    for (const double value : result.values) {
      if (std::isfinite(value)) result.magnitude = std::max(result.magnitude, std::fabs(value));
    }
    results.push_back(std::move(result));
  }
  return outputs;
}

/// Runs the pass, and compares each output with the reference, relative to its largest magnitude.
inline AssertionResult matches_reference(const ir::Pass& pass,
                                         const std::vector<TensorView>& views) {
  const std::vector<ReferenceValues> expected = evaluate_reference(pass, views);
  run_pass(pass, views);
  for (std::size_t k = 0; k < views.size(); ++k) {
    if (pass.operands[k].role != Role::output) continue;
    const DType dtype = views[k].dtype();
    const bool is_float64 =
        dtype == DType::float64 && pass.program.get_precision() == ir::Precision::float64;
    const double tolerance = size_of(dtype) == 2 ? 0x1p-7 : (is_float64 ? 0x1p-38 : 0x1p-17);
    const std::vector<double> actual = read_elements(views[k]);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double value = expected[k].values[i];
      if (actual[i] == value || (std::isnan(actual[i]) && std::isnan(value))) continue;
      if (std::fabs(actual[i] - value) <= tolerance * std::max(expected[k].magnitude, 1.0))
        continue;
      return AssertionFailure() << pass.name << ": operand " << k << " has " << actual[i]
                                << " at index " << i << "; expected " << value;
    }
  }
  return AssertionSuccess();
}

}  // namespace tilewise::testing
