#pragma once

#include "tilewise/ops/activations/terms.h"

namespace tilewise::nn::ops {

struct Tanhshrink : Activation {
  static constexpr char docstring[] = "x - tanh(x).";
  static constexpr char torch_module[] = "Tanhshrink";

  template <class V>
  TILEWISE_FORMULA void operator()(const V& input, V& out) const {
    // Below 1, Lambert's continued fraction has no difference to cancel:
    // tanh(x) = x / (1 + x^2 / (3 + x^2 * fraction)), where fraction = 1 / (5 + x^2 / (7 + ...)).
    const V square = input * input;
    const int last_term = describe(input).dtype == DType::float64 ? 19
                          : needs_compensation(input)             ? 11
                                                                  : 7;
    V numerator = 1;
    V denominator = last_term;
    for (int term = last_term - 2; term >= 5; term -= 2) {
      const V next = mul_add(square, numerator, denominator * term);
      numerator = denominator;
      denominator = next;
    }
    const V fraction = numerator / denominator;
    const V small_result = input * square / mul_add(square, fraction + 1, 3);
    const V ratio = square / mul_add(square, fraction, 3);
    const V small_slope = square / mul_add(ratio, ratio + 2, 1);

    const V magnitude = abs(input);
    const V decay = exp(magnitude * -2);
    const V complement = decay / mul_add(decay, 0.5, 0.5);  // 1 - tanh|x|
    const V large_result = copysign(magnitude - 1 + complement, input);
    const V large_slope = mul_add(complement, complement - 2, 1);

    const auto is_small = magnitude < 1;
    const V slope = select(is_small, small_slope, large_slope);
    out = with_slope(select(is_small, small_result, large_result), input, slope);
  }
};

}  // namespace tilewise::nn::ops
