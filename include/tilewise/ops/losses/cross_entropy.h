#pragma once

#include "tilewise/ops/layers/softmax_terms.h"
#include "tilewise/ops/losses/terms.h"

namespace tilewise::nn {

struct CrossEntropyParams {
  std::int64_t ignore_index = -100;
  std::string_view reduction = "mean";
  double label_smoothing = 0;
  std::optional<double> softcap{};
};

namespace ops {

/// It has no autocast option, since it reads 16-bit logits as they are and returns float32.
struct CrossEntropy : TensorOperator {
  static constexpr char docstring[] = R"(
      -log_softmax(input) at the class indices `target`, in float32, or in float64 for float64.

      `input` has the shape (C), (N, C) or (N, C, d1, ...), and `target` has that shape without C.
      `weight` has a factor for each class. Targets that equal `ignore_index` add nothing to the
      loss, the gradient or the divisor of the mean. `softcap` first replaces the logits with
      softcap * tanh(input / softcap). Any other target outside [0, C) raises ValueError on the
      CPU, and gives NaN on CUDA.)";
  static constexpr char signature[] =
      "input, target, weight, size_average, ignore_index, reduce, reduction, label_smoothing, *, "
      "softcap";
  static constexpr char torch_module[] = "CrossEntropyLoss";
  static constexpr bool kHasTorchFunction = true;
  using Params = CrossEntropyParams;
  static constexpr Operand operands[] = {{"input", Role::input},
                                         {"target", Role::input},
                                         {"weight", Role::optional},
                                         {"out", Role::output}};
  static constexpr Parameter<Params> parameters[] = {
      {"ignore_index", &Params::ignore_index},
      kReductionParameter<Params>,
      {"label_smoothing", &Params::label_smoothing, Domain::unit_interval},
      {"softcap", &Params::softcap, Domain::positive}};
  static constexpr std::array<SampleArray, 4> kSampleArrays{with_gradient(2),
                                                            without_gradient(1, DType::int64)};
  static constexpr SampleCall<Params> sample_calls[] = {
      {{}, kSampleArrays},
      {{.reduction = "none"}, kSampleArrays},
      {{.softcap = 30.0}, kSampleArrays},
      {{.reduction = "none", .softcap = 30.0}, kSampleArrays}};

  Params params;

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, const V& target, const V& weight, V& out) const {
    const OperandInfo& logits = describe(input);
    const int dim = require_class_axis(logits, describe(target), describe(weight));
    const int spatial_rank = logits.shape.rank() - 1 - dim;

    const V label = unsqueeze(target, dim);
    const V class_count = count_elements(input, dim);
    const auto is_counted = label != static_cast<double>(params.ignore_index);
    const auto is_class = (label >= 0) & (label < class_count);
    check(is_class | !is_counted, label, "target must be a class index or ignore_index");
    const auto is_target = index_classes(input, spatial_rank) == label;

    const bool is_weighted = describe(weight).is_given;
    const V class_weight = append_axes(weight, spatial_rank);
    const V known_weight = is_weighted ? sum(select(is_target, class_weight, 0), dim, true) : V(1);
    const V target_weight = select(is_class, known_weight, kNaN);

    // The softmax's divisor is 1 + others + expm1(target_logit). Keeping the target's term apart
    // preserves the relative accuracy of a loss near 0, and of its gradient.
    const V shifted = shift_logits(input, dim);
    const V terms = exp(shifted);
    const V others = sum(select(is_target, 0, terms), dim, true);
    const V target_logit = sum(select(is_target, shifted, 0), dim, true);
    const V excess = others + expm1(target_logit);
    const V log_divisor = log1p(excess);

    // The gradient is one product for each element. The forward pass does not evaluate this sum.
    const V surrogate =
        sum(with_derivative(V(0), shifted, select(is_target, -others, terms)), dim, true);
    V loss = with_derivative(detach(log_divisor - target_logit), surrogate, 1 / (excess + 1));
    loss *= target_weight;

    if (params.label_smoothing > 0) {
      const V total_weight = is_weighted ? sum(weight) : class_count;
      const V total_logit = sum(is_weighted ? shifted * class_weight : shifted, dim, true);
      const V uniform_loss = (total_weight * log_divisor - total_logit) / class_count;
      loss = loss * (1 - params.label_smoothing) + uniform_loss * params.label_smoothing;
    }
    loss = select(is_counted, loss, 0);

    if (params.reduction == "none") {
      loss = squeeze(loss, dim);
    } else {  // "sum" and "mean" differ only in a scalar, so they share kernels.
      const V is_mean = params.reduction == "mean" ? 1 : 0;
      loss = sum(loss) / select(is_mean > 0, sum(select(is_counted, target_weight, 0)), 1);
    }
    out = cast(loss, logits.dtype == DType::float64 ? DType::float64 : DType::float32);
  }

  /// Checks the operands' shapes and the dtype of `target`.
  static int require_class_axis(const OperandInfo& input, const OperandInfo& target,
                                const OperandInfo& weight) {
    if (input.shape.rank() == 0) input.reject_shape("have an axis of classes");
    if (is_floating_operand(target) || target.dtype == DType::boolean) {
      target.reject_dtype("hold class indices of an integer dtype");
    }
    const int class_dim = input.shape.rank() == 1 ? 0 : 1;
    TensorShape target_shape;
    for (int dim = 0; dim < input.shape.rank(); ++dim) {
      if (dim != class_dim) target_shape.append(input.shape[dim]);
    }
    require_shape(target, target_shape);
    require_shape(weight, {input.shape[class_dim]});
    return class_dim;
  }

  template <class V>
  TILEWISE_FORMULA static V append_axes(V value, int axis_count) {
    for (int i = 0; i < axis_count; ++i) value = unsqueeze(value, -1);
    return value;
  }

  /// column_index reads only its argument's shape, so these sums are not evaluated.
  template <class V>
  TILEWISE_FORMULA static V index_classes(V input, int spatial_rank) {
    for (int i = 0; i < spatial_rank; ++i) input = sum(input, -1);
    return append_axes(column_index(input), spatial_rank);
  }

  /// The logits after the soft cap, less their maximum. tanh is monotonic, so the maximum is found
  /// before it, and each element takes one tanh.
  template <class V>
  TILEWISE_FORMULA V shift_logits(const V& input, int dim) const {
    const V shift = compute_shift(input, dim);
    if (!params.softcap) return input - shift;
    const V reciprocal = 1 / *params.softcap;
    return (tanh(input * reciprocal) - tanh(shift * reciprocal)) * *params.softcap;
  }
};

}  // namespace ops
}  // namespace tilewise::nn
