#include "program/operations.h"

#include <iterator>

#include "program/activations/rules.h"
#include "program/decompositions.h"
#include "program/derivatives.h"

namespace tilewise::ir {
namespace {

template <class... Types>
constexpr Signature make_signature(Type result, Types... arguments) {
  return {result, sizeof...(Types), {arguments...}};
}

constexpr Type kNumber = Type::number;
constexpr Type kMask = Type::boolean;

constexpr Signature kUnary = make_signature(kNumber, kNumber);
constexpr Signature kBinary = make_signature(kNumber, kNumber, kNumber);
constexpr Signature kTernary = make_signature(kNumber, kNumber, kNumber, kNumber);
constexpr Signature kComparison = make_signature(kMask, kNumber, kNumber);
constexpr Signature kPredicate = make_signature(kMask, kNumber);
constexpr Signature kUnaryLogic = make_signature(kMask, kMask);
constexpr Signature kBinaryLogic = make_signature(kMask, kMask, kMask);
constexpr Signature kBinaryPower = make_signature(kNumber, kNumber, kNumber, Type::exponent);

constexpr Operation kOperations[] = {
    {Opcode::load, "load", make_signature(kNumber)},
    {Opcode::scalar, "scalar", make_signature(Type::scalar)},
    {Opcode::exponent, "exponent", make_signature(Type::exponent)},
    {Opcode::literal, "literal", make_signature(Type::scalar)},
    {Opcode::store, "store", make_signature(Type::none, kNumber)},
    {Opcode::require, "require", make_signature(Type::none, kMask)},
    {Opcode::precision, "precision", make_signature(Type::none)},

    // differentiate.cpp has the derivatives of these, which differ between the two modes.
    {Opcode::reduce_sum, "reduce_sum", kUnary},
    {Opcode::reduce_max, "reduce_max", kUnary},
    {Opcode::reduce_mean, "reduce_mean", kUnary},
    {Opcode::reduce_logsumexp, "reduce_logsumexp", kUnary},
    {Opcode::row_sum, "row_sum", kUnary},
    {Opcode::row_max, "row_max", kUnary},
    {Opcode::count, "count", kUnary},
    {Opcode::column_index, "column_index", kUnary},
    {Opcode::random_uniform, "random_uniform", make_signature(kNumber, kNumber, Type::scalar)},
    {Opcode::first_half, "first_half", kUnary},
    {Opcode::second_half, "second_half", kUnary},
    {Opcode::join_halves, "join_halves", kBinary},
    {Opcode::check, "check", make_signature(Type::none, kMask, kNumber)},
    {Opcode::cast, "cast", kUnary},
    {Opcode::unsqueeze, "unsqueeze", kUnary},
    {Opcode::squeeze, "squeeze", kUnary},
    {Opcode::broadcast, "broadcast", kBinary},
    {Opcode::realign, "realign", kUnary},

    {Opcode::detach, "detach", kUnary, nullptr, 0, decompose_identity},
    {Opcode::with_derivative, "with_derivative", kTernary, differentiate_with_derivative, 0,
     decompose_identity},
    // A backward pass reads this value from the forward pass, and does not compute it again.
    {Opcode::save, "save", kUnary, differentiate_identity, 0, decompose_identity},

    {Opcode::negate, "negate", kUnary, differentiate_negate, 0, nullptr, "-"},
    {Opcode::abs, "abs", kUnary, differentiate_abs},
    {Opcode::copysign, "copysign", kBinary, differentiate_copysign},
    {Opcode::add, "add", kBinary, differentiate_identity, 0.5, nullptr, "+"},
    {Opcode::subtract, "subtract", kBinary, differentiate_subtract, 0.5, nullptr, "-"},
    {Opcode::multiply, "multiply", kBinary, differentiate_multiply, 0.5, nullptr, "*"},
    {Opcode::divide, "divide", kBinary, differentiate_divide, 0.5, nullptr, "/"},
    // The product may be rounded too.
    {Opcode::mul_add, "mul_add", kTernary, differentiate_mul_add, 0.5},
    {Opcode::neg_mul_add, "neg_mul_add", kTernary, differentiate_neg_mul_add, 0.5,
     decompose_neg_mul_add},
    // In float32 on the CPU and CUDA, the product is never rounded.
    {Opcode::fused_mul_add, "fused_mul_add", kTernary, differentiate_mul_add, 0.5,
     decompose_fused_mul_add},

    {Opcode::min, "min", kBinary, differentiate_min},
    {Opcode::max, "max", kBinary, differentiate_max},
    {Opcode::clamp, "clamp", kTernary, differentiate_clamp, 0, decompose_clamp},
    {Opcode::clamp_to_scalars, "clamp_to_scalars",
     make_signature(kNumber, kNumber, Type::scalar, Type::scalar), differentiate_clamp_to_scalars,
     0, decompose_clamp},

    {Opcode::equal, "equal", kComparison, nullptr, 0, nullptr, "=="},
    {Opcode::not_equal, "not_equal", kComparison, nullptr, 0, decompose_not_equal, "!="},
    {Opcode::less, "less", kComparison, nullptr, 0, nullptr, "<"},
    {Opcode::less_equal, "less_equal", kComparison, nullptr, 0, nullptr, "<="},
    {Opcode::greater, "greater", kComparison, nullptr, 0, nullptr, ">"},
    {Opcode::greater_equal, "greater_equal", kComparison, nullptr, 0, nullptr, ">="},
    {Opcode::signbit, "signbit", kPredicate, nullptr, 0, decompose_signbit},
    {Opcode::isnan, "isnan", kPredicate, nullptr, 0, decompose_isnan},
    {Opcode::isfinite, "isfinite", kPredicate, nullptr, 0, decompose_isfinite},

    {Opcode::logical_and, "logical_and", kBinaryLogic, nullptr, 0, nullptr, "&"},
    {Opcode::logical_or, "logical_or", kBinaryLogic, nullptr, 0, nullptr, "|"},
    {Opcode::logical_not, "logical_not", kUnaryLogic, nullptr, 0, nullptr, "!"},
    {Opcode::expect_true, "expect_true", kUnaryLogic, nullptr, 0, decompose_identity},
    // differentiate.cpp has its derivative too, which also records where the branch was taken.
    {Opcode::select, "select", make_signature(kNumber, kMask, kNumber, kNumber)},

    {Opcode::round_to_float16, "round_to_float16", kUnary, differentiate_identity},
    {Opcode::round_to_bfloat16, "round_to_bfloat16", kUnary, differentiate_identity},
    {Opcode::rough_round_to_bfloat16, "rough_round_to_bfloat16", kUnary, differentiate_identity, 0,
     decompose_rough_round_to_bfloat16},
    {Opcode::round_to_float32, "round_to_float32", kUnary, differentiate_identity, 0,
     decompose_identity},
    // The second argument is u, a multiple of 2^-24 in [0, 1). The first is rounded away from zero
    // if the fraction of a ULP that truncation would drop is at least 1 - u. A NaN stays a NaN.
    {Opcode::stochastic_round_to_float16, "stochastic_round_to_float16", kBinary,
     differentiate_first_argument},
    {Opcode::stochastic_round_to_bfloat16, "stochastic_round_to_bfloat16", kBinary,
     differentiate_first_argument},
    {Opcode::floor, "floor", kUnary, differentiate_step, 0, decompose_floor},
    {Opcode::ceil, "ceil", kUnary, differentiate_step, 0, decompose_ceil},
    {Opcode::round, "round", kUnary, differentiate_step, 0, decompose_round},
    {Opcode::sign, "sign", kUnary, differentiate_step, 0, decompose_sign},

    {Opcode::sqrt, "sqrt", kUnary, differentiate_sqrt, 0.5},
    {Opcode::rough_sqrt, "rough_sqrt", kUnary, differentiate_sqrt, 0.5, decompose_rough_sqrt},
    {Opcode::rsqrt, "rsqrt", kUnary, differentiate_rsqrt, 2, decompose_rsqrt},
    {Opcode::inverse_square, "inverse_square", kUnary, differentiate_inverse_square, 1.5,
     decompose_inverse_square},
    {Opcode::exp, "exp", kUnary, differentiate_exp, 1.5},
    {Opcode::expm1, "expm1", kUnary, differentiate_exp, 2},
    {Opcode::log, "log", kUnary, differentiate_log, 1.5},
    {Opcode::log1p, "log1p", kUnary, differentiate_log1p, 2},
    {Opcode::tanh, "tanh", kUnary, differentiate_tanh, 3, decompose_tanh},
    {Opcode::sigmoid, "sigmoid", kUnary, differentiate_sigmoid, 3, decompose_sigmoid},
    {Opcode::over_cosh, "over_cosh", kBinary, differentiate_over_cosh, 3, decompose_over_cosh},
    {Opcode::tanh_derivative, "tanh_derivative", kUnary, differentiate_tanh_derivative, 4,
     decompose_tanh_derivative},
    {Opcode::sigmoid_derivative, "sigmoid_derivative", kUnary, differentiate_sigmoid_derivative,
     5.5, decompose_sigmoid_derivative},
    {Opcode::erf, "erf", kUnary, differentiate_erf, 4},
    {Opcode::erfc, "erfc", kUnary, differentiate_erfc, 4, decompose_erfc},
    {Opcode::sin, "sin", kUnary, differentiate_sin, 2.5},
    {Opcode::cos, "cos", kUnary, differentiate_cos, 2.5},
    {Opcode::atan, "atan", kUnary, differentiate_atan, 2.5, decompose_atan},

    {Opcode::power, "power", kBinary, differentiate_power, 1},
    {Opcode::pow, "pow", make_signature(kNumber, kNumber, Type::exponent), differentiate_pow, 1,
     decompose_pow},
    {Opcode::scaled_pow, "scaled_pow", kBinaryPower, differentiate_scaled_pow, 2.5},
    {Opcode::pow_of_sum, "pow_of_sum", kBinaryPower, differentiate_pow_of_sum, 1,
     decompose_pow_of_sum},
    {Opcode::pow1pm1, "pow1pm1", make_signature(kNumber, kNumber, Type::scalar),
     differentiate_pow1pm1, 3, decompose_pow1pm1},

    // Near a zero of a derivative, its bound is relative to its largest term.
    {Opcode::silu, "silu", kUnary, differentiate_silu, 4, decompose_silu},
    {Opcode::silu_derivative, "silu_derivative", kUnary, differentiate_silu_derivative, 4,
     decompose_silu_derivative},
    {Opcode::gelu, "gelu", kUnary, differentiate_gelu, 4, decompose_gelu},
    {Opcode::gelu_derivative, "gelu_derivative", kUnary, differentiate_gelu_derivative, 4,
     decompose_gelu_derivative},
    {Opcode::gelu_tanh, "gelu_tanh", kUnary, differentiate_gelu_tanh, 4, decompose_gelu_tanh},
    {Opcode::gelu_tanh_derivative, "gelu_tanh_derivative", kUnary,
     differentiate_gelu_tanh_derivative, 4, decompose_gelu_tanh_derivative},
    {Opcode::biased_exp2, "biased_exp2", kUnary, nullptr, 0, decompose_biased_exp2},
};

constexpr bool is_in_opcode_order() {
  for (std::size_t i = 0; i < std::size(kOperations); ++i) {
    if (kOperations[i].opcode != static_cast<Opcode>(i)) return false;
  }
  return true;
}
static_assert(is_in_opcode_order());

}  // namespace

std::span<const Operation> get_operations() { return kOperations; }

}  // namespace tilewise::ir
