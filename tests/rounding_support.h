// A pass that rounds stochastically, and the exact results that it must give.
#pragma once

#include "call/random_tensor.h"
#include "kernels/program/random.h"
#include "tests/pass_support.h"

namespace tilewise::testing {

/// It is odd, and the counter wraps around within most tensors.
inline constexpr std::uint32_t kRandomKey = 0xffffffe3;

inline TensorView make_random_view(Dims shape) {
  const std::array<float, 1> model{};
  return detail::make_random_tensor(kRandomKey, shape, model);
}

/// Like read_elements, for kRandomDType too.
inline std::vector<double> read_uniform(const TensorView& view) {
  if (view.dtype() != ir::kRandomDType) return read_elements(view);
  std::vector<double> values;
  for (const std::byte* address : list_addresses(view)) {
    values.push_back(ir::compute_uniform(detail::get_random_counter(address)));
  }
  return values;
}

inline ir::Value record_rounding(DType dtype, ir::Value x, ir::Value uniform) {
  return ir::record<ir::Value>(ir::get_stochastic_rounding(dtype), x, uniform);
}

inline double round_reference(double x, double uniform, DType dtype) {
  return dtype == DType::float16 ? ir::stochastic_round_to_float16(x, uniform)
                                 : ir::stochastic_round_to_bfloat16(x, uniform);
}

/// Its operands are x, u, and the roundings of x and of x * kScalarValue.
struct RoundingPass {
  RoundingPass(DType input, DType uniform, DType output)
      : dtypes{input, uniform, output, output},
        pass(make_pass(make_formula(output), kMaxRank - 1, dtypes)) {}

  static PassFormula make_formula(DType dtype) {
    return {"rounding", {kAllAxes, kAllAxes}, {kAllAxes, kAllAxes}, 0, [dtype](const Values& in) {
              return Values{record_rounding(dtype, in[0], in[1]),
                            record_rounding(dtype, in[0] * record_scalar(), in[1])};
            }};
  }

  /// A random input is row-major, whatever the strides of the others.
  PassOperands make_operands(const Shape& shape, bool has_random_strides, std::mt19937& rng) const {
    std::vector<DType> stored_dtypes = dtypes;
    stored_dtypes[1] = DType::float32;
    PassOperands operands(*pass, shape, stored_dtypes, has_random_strides, rng);
    write_elements(operands.views[1], [&] { return (rng() >> 8) * 0x1p-24; });
    if (dtypes[1] == ir::kRandomDType) operands.views[1] = make_random_view(shape);
    return operands;
  }

  std::vector<DType> dtypes;
  std::unique_ptr<ir::Pass> pass;
};

/// Gives the tensors in memory the order of a convolution's channels_last weights.
inline void set_channels_last(std::vector<TensorView>& views) {
  for (TensorView& view : views) {
    if (view.dtype() == ir::kRandomDType) continue;
    const Shape shape(view.shape().begin(), view.shape().end());
    view = {view.data(), view.dtype(), shape, {shape[1] * shape[2], 1, shape[1]}};
  }
}

/// Fills float32 `x` with extreme values, NaNs of extreme payloads, and then random bits. Half of
/// those are near the range of float16.
inline void write_extreme_values(const TensorView& x, std::mt19937& rng) {
  constexpr std::uint32_t kMagnitudes[] = {
      0,          1,          0xffff,     0x7fffff,   0x800000,   0x33000000, 0x33800000,
      0x387fffff, 0x38800000, 0x477fe000, 0x477fffff, 0x47800000, 0x7f7f0000, 0x7f7fffff,
      0x7f800000, 0x7f800001, 0x7f80ffff, 0x7fc00000, 0x7fff0001, 0x7fffffff};
  std::size_t index = 0;
  for (std::byte* const address : list_addresses(x)) {
    std::uint32_t bits = rng();
    if (index < 16 * std::size(kMagnitudes)) {
      bits = (bits & 0x80000000) | kMagnitudes[index % std::size(kMagnitudes)];
    } else if (index % 2 == 0) {
      bits = (bits & 0x807fffff) | (96 + rng() % 50) << 23;
    }
    std::memcpy(address, &bits, sizeof bits);
    ++index;
  }
}

/// For the operands of a RoundingPass that has run.
inline AssertionResult has_exact_roundings(const std::vector<TensorView>& views) {
  const std::vector<double> inputs = read_elements(views[0]);
  const std::vector<double> uniform = read_uniform(views[1]);
  for (const int output : {2, 3}) {
    const std::vector<double> actual = read_elements(views[output]);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const float x = inputs[i] * (output == 2 ? 1 : kScalarValue);
      const double expected = round_reference(x, uniform[i], views[output].dtype());
      if (are_identical(actual[i], expected)) continue;
      return AssertionFailure() << "x = " << x << " and u = " << uniform[i] << " at index " << i
                                << " give " << actual[i] << "; expected " << expected;
    }
  }
  return AssertionSuccess();
}

}  // namespace tilewise::testing
