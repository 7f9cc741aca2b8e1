#include "engines/ascend/expansion.h"

#include <cmath>
#include <cstddef>
#include "kernels/program/tracer.h"
#include "program/decompositions.h"
#include "program/passes.h"

namespace tilewise::ascend {
namespace {

using ir::Value;

// Below this, a short series is more accurate than adding or subtracting 1.
constexpr float kSeriesLimit = 0x1p-5f;

Value expand_expm1(Value x) {
  const Value series = mul_add(mul_add(x, 1 / 6.0f, 0.5f), x, 1.0f) * x;
  const ir::Mask is_small = abs(x) < kSeriesLimit;
  return select(is_small, series, exp(x) - 1.0f);
}

Value expand_log1p(Value x) {
  const Value series = mul_add(mul_add(mul_add(x, -0.25f, 1 / 3.0f), x, -0.5f), x, 1.0f) * x;
  const ir::Mask is_small = abs(x) < kSeriesLimit;
  return select(is_small, series, log(x + 1.0f));
}

Value expand_erf(Value x) {
  constexpr auto kSlope = static_cast<float>(2 * std::numbers::inv_sqrtpi);
  const Value square = x * x;
  const Value series = mul_add(square, -kSlope / 3, kSlope) * x;
  const Value magnitude = abs(x);
  const Value large = copysign(1.0f - erfc(magnitude), x);
  return select(magnitude < 2 * kSeriesLimit, series, large);
}

/// Biased so that each peak of the sine reaches its clamp, and cos(0) is 1.
constexpr double compute_sin_tail(double square) { return simd::sin_tail(square) * (1 - 0x1p-21); }

constexpr auto kSinTail = simd::fit<5>(compute_sin_tail, 0, 2.51);  // To just above (pi / 2)^2.
constexpr auto kHalfPi = simd::split_half_pi<6>(8);  // A quadrant number has the other 16 bits.

/// sin(|x| + quadrant_count pi / 2). It is NaN above kMaxAngle, where the reduction is inexact.
Value compute_shifted_sin(Value x, float quadrant_count) {
  constexpr float kMaxAngle = 0x1p16f;
  const auto round_small = [](Value y) { return y + 0x1.8p23f - 0x1.8p23f; };

  const Value angle = abs(x);
  const Value half_turns =
      round_small(mul_add(angle, std::numbers::inv_pi_v<float>, quadrant_count / 2));
  const Value quadrant = mul_add(half_turns, 2.0f, -quadrant_count);
  Value r = angle;
  for (const float piece : kHalfPi.pieces) r = mul_add(quadrant, -piece, r);
  const Value square = r * r;
  const Value tail = evaluate_polynomial(kSinTail, square);
  const Value sine = clamp(mul_add(r * square, tail, r), -1.0f, 1.0f);
  const Value parity = abs(mul_add(round_small(half_turns * 0.5f), -2.0f, half_turns));
  const Value result = sine * mul_add(parity, -2.0f, 1.0f);
  return select(angle <= kMaxAngle, result, kNaN);
}

Value expand_sin(Value x) {
  const Value sign = copysign(1.0f, x);
  return compute_shifted_sin(x, 0) * sign;
}

Value expand_power(Value x, Value y) {
  const Value base = abs(x);
  const Value power = exp(log(base) * y);
  const Value magnitude = select((base == 1.0f) | (y == 0.0f), 1.0f, power);
  const ir::Mask is_integer = round(y) == y;
  const ir::Mask is_odd = is_integer & (round(y * 0.5f) != y * 0.5f);
  const Value result = select(is_odd, copysign(magnitude, x), magnitude);
  return select((x < 0.0f) & (base < kInfinity) & !is_integer, kNaN, result);
}

/// |x|^p, but NaN where C99 has no real x^p. `exponent` classifies p.
Value compute_power_magnitude(Value x, Value p, const Exponent& exponent) {
  if (exponent.high == 0) return 1.0f;
  const Value base = exponent.whole ? abs(x) : select(x == -kInfinity, kInfinity, x);
  const Value power = exp(log(base) * p);
  return std::isfinite(exponent.high) ? power : select(base == 1.0f, 1.0f, power);
}

Value expand_pow(Value x, Value p, const Exponent& exponent) {
  const Value magnitude = compute_power_magnitude(x, p, exponent);
  return exponent.odd ? copysign(magnitude, x) : magnitude;
}

/// In two halves, so that x^p cannot overflow or underflow before it is scaled.
Value expand_scaled_pow(Value scale, Value x, Value p, const Exponent& exponent) {
  const Value root = compute_power_magnitude(x, p * 0.5f, exponent);
  return scale * (exponent.odd ? copysign(root, x) : root) * root;
}

/// The sum is never negative, so this omits pow's special cases.
Value expand_pow_of_sum(Value a, Value b, Value p, const Exponent& exponent) {
  return exponent.high == 0 ? Value(1.0f) : exp(log(a + b) * p);
}

/// Records `node` or its expansion. Its arguments index `trace`.
ir::NodeId expand_node(const ir::Node& node, const ir::Trace& trace, const ir::Word* scalars) {
  const auto get_value = [&](int index) { return Value(ir::NodeRef{node.fields[index]}); };
  const auto get_exponent = [&](int index) {
    return ir::read_scalar<Exponent>(scalars, get_slot(trace.nodes[node.fields[index]]));
  };
  switch (node.opcode) {
    case ir::Opcode::exponent:
      static_assert(offsetof(Exponent, high) == 0, "the same slot then holds `high` as a scalar");
      return ir::Tracer::get_current().record(
          {ir::Opcode::scalar, ir::Type::scalar, {node.fields[0]}});
    case ir::Opcode::expm1:
      return expand_expm1(get_value(0)).id;
    case ir::Opcode::log1p:
      return expand_log1p(get_value(0)).id;
    case ir::Opcode::erf:
      return expand_erf(get_value(0)).id;
    case ir::Opcode::sin:
      return expand_sin(get_value(0)).id;
    case ir::Opcode::cos:
      return compute_shifted_sin(get_value(0), 1).id;
    case ir::Opcode::power:
      return expand_power(get_value(0), get_value(1)).id;
    case ir::Opcode::pow:
      return expand_pow(get_value(0), get_value(1), get_exponent(1)).id;
    case ir::Opcode::scaled_pow:
      return expand_scaled_pow(get_value(0), get_value(1), get_value(2), get_exponent(2)).id;
    case ir::Opcode::pow_of_sum:
      return expand_pow_of_sum(get_value(0), get_value(1), get_value(2), get_exponent(2)).id;
    default:
      return ir::Tracer::get_current().record(node);
  }
}

}  // namespace

ir::Program expand_functions(const ir::Program& program, const ir::Word* scalars) {
  // The decompositions of these two take more instructions than their expansions.
  constexpr ir::Opcode kOverridden[] = {ir::Opcode::pow, ir::Opcode::pow_of_sum};
  const auto expand = [&](ir::Node node, const ir::Trace& trace) {
    return expand_node(node, trace, scalars);
  };
  // Expansions and decompositions each use the other's operations.
  return decompose(retrace(decompose(program, kOverridden), expand), {});
}

}  // namespace tilewise::ascend
