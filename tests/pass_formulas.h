// The formulas that each engine's tests of passes share.
#pragma once

#include "program/operations.h"
#include "tests/pass_support.h"

namespace tilewise::testing {

inline const PassFormula kBroadcastFormula{
    "broadcast", {kAllAxes, kLastAxis, kRowAxes, 0}, {kAllAxes}, 0, [](const Values& in) {
      const ir::Value scale = sqrt(in[2] * in[2] + record_scalar());
      return Values{select(in[2] > in[3], in[0] * scale, in[1] - in[3])};
    }};

inline const PassFormula kSoftmaxFormula{
    "softmax", {kAllAxes}, {kAllAxes, kRowAxes, kRowAxes}, 0, [](const Values& in) {
      const ir::Value maximum = record_row_max(in[0]);
      const ir::Value exponential = exp(in[0] - maximum);
      const ir::Value total = record_row_sum(exponential);
      return Values{exponential / total, maximum, total};
    }};

/// Like a norm's backward pass: chained row reductions beside column sums, and a saved mask.
inline const PassFormula kNormFormula{
    "norm",
    {kAllAxes, kLastAxis, kAllAxes},
    {kAllAxes, kLastAxis, kLastAxis},
    kRowAxes,
    [](const Values& in) {
      const ir::Mask is_kept = abs(abs(in[2]) - 1) < 1;
      const ir::Value count = record_row_sum(1.0f);
      const ir::Value centered = in[0] - record_row_sum(select(is_kept, in[0], 0)) / count;
      const ir::Value scale = 1 / sqrt(record_row_sum(centered * centered) / count + 1);
      return Values{select(is_kept, centered * scale * in[1], scale),
                    record_sum(in[2] * centered * scale), record_sum(in[2])};
    }};

inline const PassFormula kRowLossFormula{
    "row_loss", {kAllAxes, kRowAxes}, {0}, kAllAxes, [](const Values& in) {
      return Values{record_sum(record_row_max(in[0] * in[0]) + in[1])};
    }};

inline PassFormula make_reduction_formula(ir::Axes axes) {
  const ir::Axes kept_axes = kAllAxes & ~axes;
  return {"reduction",
          {kAllAxes, kAllAxes},
          {kept_axes, kept_axes, kAllAxes},
          axes,
          [](const Values& in) {
            return Values{record_sum(in[0] * in[1]), record_max(in[0]), in[0] + in[1]};
          }};
}

inline std::vector<DType> repeat_dtype(const PassFormula& formula, DType dtype) {
  return std::vector<DType>(formula.input_axes.size() + formula.output_axes.size(), dtype);
}

/// An output for each elementwise operation that float64 precision has.
inline PassFormula make_every_operation_formula() {
  constexpr auto kFirst = static_cast<std::size_t>(ir::Opcode::negate);
  constexpr auto kCount = static_cast<std::size_t>(ir::Opcode::power) + 1 - kFirst;
  const auto compute = [](const Values& in) {
    Values outputs;
    for (const ir::Operation& operation : ir::get_operations().subspan(kFirst, kCount)) {
      ir::Node node{operation.opcode, operation.signature.result};
      for (std::size_t i = 0; i < operation.signature.argument_count; ++i) {
        const ir::Type type = operation.signature.arguments[i];
        node.fields[i] = type == ir::Type::boolean ? (in[i] < 0).id : in[i].id;
        if (type == ir::Type::scalar) node.fields[i] = ir::Value(static_cast<float>(i)).id;
      }
      outputs.emplace_back(ir::NodeRef{ir::Tracer::get_current().record(node)});
    }
    return outputs;
  };
  return {"every_operation", std::vector(3, kAllAxes), std::vector(kCount, kAllAxes), 0, compute};
}

}  // namespace tilewise::testing
