#include "reference/sweep.h"

#include <bit>
#include <cfloat>
#include <sstream>

namespace tilewise::reference {
namespace {

enum class ValueKind { typical, moderate, wide, near_one, near_power, any_bits, special, count };

float sample_value(ValueKind kind, Range typical, std::mt19937& rng) {
  const auto sample_uniform = [&](float low, float high) {
    return std::uniform_real_distribution<float>(low, high)(rng);
  };
  const auto scale_randomly = [&](float mantissa, int max_exponent) {
    return std::ldexp(mantissa, std::uniform_int_distribution(-max_exponent, max_exponent)(rng));
  };
  const float sign = typical.low < 0 && rng() % 2 == 0 ? -1 : 1;
  switch (kind) {
    case ValueKind::typical:
      return sample_uniform(typical.low, typical.high);
    case ValueKind::moderate:
      return sign * scale_randomly(sample_uniform(1, 2), 8);
    case ValueKind::wide:
      return sign * scale_randomly(sample_uniform(1, 2), 60);
    case ValueKind::near_one:
      return sign * (1 + std::ldexp(sample_uniform(-1, 1), -static_cast<int>(rng() % 24)));
    case ValueKind::near_power:
      return sign * scale_randomly(sample_uniform(0.95f, 1.05f), 6);
    case ValueKind::any_bits:
      // Quiet, since C99 does not specify pow for a signalling NaN.
      return std::bit_cast<float>(static_cast<std::uint32_t>(rng())) + 0.0f;
    default: {
      constexpr std::array kSpecial{0.f,     0.f,     1.f,       0.5f, FLT_TRUE_MIN,
                                    FLT_MIN, FLT_MAX, kInfinity, kNaN};
      return (rng() % 2 == 0 ? -1.0f : 1.0f) * kSpecial[rng() % kSpecial.size()];
    }
  }
}

}  // namespace

Arrays make_sweep_arrays(const OperatorTestCase& test_case, DTypes dtypes, std::int64_t size,
                         std::mt19937& rng) {
  constexpr std::int64_t kRunLength = 50;
  Arrays arrays = test_case.make_typical_arrays(dtypes, size, rng);
  for (std::size_t k = 0; k < test_case.input_ranges.size(); ++k) {
    ValueKind kind{};
    for (std::int64_t i = 0; i < size; ++i) {
      if (i % kRunLength == 0)
        kind = static_cast<ValueKind>(rng() % static_cast<int>(ValueKind::count));
      arrays[k].set(i, sample_value(kind, test_case.input_ranges[k], rng));
    }
  }
  return arrays;
}

std::string describe_inputs(const OperatorTestCase& test_case, const Arrays& arrays,
                            std::int64_t i) {
  std::ostringstream text;
  for (std::size_t k = 0; k < test_case.input_ranges.size(); ++k) {
    text << (k == 0 ? "" : ", ") << test_case.operands[k].name << " = " << std::hexfloat
         << arrays[k][i];
  }
  return text.str();
}

}  // namespace tilewise::reference
