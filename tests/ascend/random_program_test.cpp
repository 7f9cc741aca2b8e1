// Random Programs of exact operations give the same bits on the simulator as on the CPU.
#include "engines/ascend/engine.h"
#include "engines/cpu/engine.h"
#include "kernels/program/tracer.h"
#include "program/program.h"
#include "program/text.h"
#include "program/trace_operator.h"
#include "tests/support.h"

namespace tilewise::testing {
namespace {

using ir::Mask;
using ir::Value;

constexpr float kSpecialValues[] = {0,     -0.0f,     1,         -1,         0.3f, -2.5f,
                                    65520, 0x1p-149f, kInfinity, -kInfinity, kNaN};

/// Records random operations on earlier values and on constants.
class RandomFormula {
 public:
  explicit RandomFormula(std::uint32_t seed) : rng_(seed) {}

  void add_value(Value value) { values_.push_back(value); }

  void add_operations(int count) {
    for (int i = 0; i < count; ++i) {
      masks_.push_back(make_comparison());
      masks_.push_back(make_logical_operation());
      values_.push_back(make_arithmetic());
    }
  }

  /// Uses every value and mask so far, which keeps them all live until here.
  void add_sum_of_all() {
    Value sum = 0.0f;
    for (const Value value : values_) sum += select(abs(value) < 1e6f, value, 0.25f);
    for (const Mask mask : masks_) sum = select(mask, sum + 1.0f, sum);
    values_.push_back(sum);
  }

  /// Often a recent value, so that results depend on long chains.
  Value sample_value() {
    const auto kind = rng_() % 8;
    if (kind == 0) return kSpecialValues[rng_() % std::size(kSpecialValues)];
    if (kind == 1) return std::uniform_real_distribution<float>(-2, 2)(rng_);
    const std::size_t window = kind < 5 ? std::min<std::size_t>(values_.size(), 3) : values_.size();
    return values_[values_.size() - 1 - rng_() % window];
  }

  Value get_last_value() const { return values_.back(); }

 private:
  Mask sample_mask() { return masks_[rng_() % masks_.size()]; }

  /// The sign of a computed NaN is unspecified.
  static Value replace_nan(Value x) { return select(x == x, x, -1.0f); }

  Mask make_comparison() {
    const Value a = sample_value(), b = sample_value();
    switch (rng_() % 9) {  // clang-format off
      case 0: return a == b;
      case 1: return a < b;
      case 2: return a <= b;
      case 3: return a > b;
      case 4: return a >= b;
      case 5: return a != b;
      case 6: return isnan(a);
      case 7: return isfinite(a);
      default: return signbit(replace_nan(a));
    }  // clang-format on
  }

  Mask make_logical_operation() {
    const Mask a = sample_mask(), b = sample_mask();
    switch (rng_() % 4) {  // clang-format off
      case 0: return a & b;
      case 1: return a | b;
      case 2: return !a;
      default: return expect_true(a);
    }  // clang-format on
  }

  Value make_arithmetic() {
    const Value a = sample_value(), b = sample_value(), c = sample_value();
    // A product with 1 or -1 is exact, whether or not a multiply-add rounds it.
    const Value unit = rng_() % 2 == 0 ? Value(-1.0f) : copysign(1.0f, replace_nan(c));
    // Adding 0 removes the sign of a zero, which min and max leave unspecified.
    switch (rng_() % 21) {  // clang-format off
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b;
      case 3: return a / b;
      case 4: return -a;
      case 5: return sqrt(abs(a));
      case 6: return copysign(a, replace_nan(b));
      case 7: return min(a, b) + 0.0f;
      case 8: return max(a, b) + 0.0f;
      case 9: return clamp(a, b, c) + 0.0f;
      case 10: return mul_add(a, unit, b);
      case 11: return mul_add(unit, a, b);
      case 12: return neg_mul_add(unit, a, a);
      case 13: return round_to(a, DType::float16);
      case 14: return round_to(a, DType::bfloat16);
      case 15: return floor(a);
      case 16: return ceil(a);
      case 17: return round(a);
      case 18: return sign(a);
      default: return select(sample_mask(), a, b);
    }  // clang-format on
  }

  std::mt19937 rng_;
  std::vector<Value> values_;
  std::vector<Mask> masks_;
};

struct FormulaParams {
  std::uint32_t seed;
  int operation_count;
  bool keeps_all_live;
};

void trace_random_formula(const detail::Operator& op, const void* erased_params,
                          const DType* dtypes, ir::Trace& trace) {
  const auto& params = *static_cast<const FormulaParams*>(erased_params);
  const int operand_count = static_cast<int>(op.operands.size());
  ir::Tracer tracer(trace, ir::Tracer::Constants::slots);
  trace.unwritten_output = -1;
  RandomFormula formula(params.seed);
  for (int i = 0; i < operand_count; ++i) {
    if (!is_read(op.operands[i].role)) continue;
    formula.add_value(Value(ir::NodeRef{tracer.record_load(i, dtypes[i])}));
  }
  formula.add_operations(params.operation_count);
  if (params.keeps_all_live) formula.add_sum_of_all();

  // Results may be constants, inputs, other operands' state, or equal to each other.
  std::vector<Value> results;
  while (std::ssize(results) < operand_count - 1) results.push_back(formula.sample_value());
  results.push_back(formula.get_last_value());
  for (int i = 0; i < operand_count; ++i) {
    if (is_written(op.operands[i].role)) tracer.record_store(results[i].id, i, dtypes[i]);
  }
}

detail::Operator make_random_operator(std::span<const Operand> operands) {
  return {"random", operands, {}, sizeof(FormulaParams), nullptr, trace_random_formula};
}

/// Calls the engine itself, because the call layer accepts only some mixes of dtypes.
Arrays run_engine(Engine selected_engine, const detail::Operator& op, const FormulaParams& params,
                  Arrays arrays) {
  std::vector<const TensorView*> tensors;
  for (const Array& array : arrays) tensors.push_back(&array.view());
  const detail::Call call{tensors, &params};
  if (selected_engine == Engine::cpu) {
    cpu::run_dense(op, call);
  } else {
    ascend::run_dense(op, call);
  }
  return arrays;
}

std::string describe_program(const detail::Operator& op, const FormulaParams& params,
                             const Arrays& arrays) {
  std::vector<DType> dtypes;
  for (const Array& array : arrays) dtypes.push_back(array.dtype());
  return to_text(make_program(ir::trace_operator(op, &params, dtypes.data())));
}

Array make_random_array(std::int64_t size, std::mt19937& rng) {
  Array array(kFloatDTypes[rng() % 2 == 0 ? 0 : 1 + rng() % 2], size);
  for (std::int64_t i = 0; i < size; ++i) {
    array.set(i, rng() % 16 == 0 ? kSpecialValues[rng() % std::size(kSpecialValues)]
                                 : std::uniform_real_distribution<float>(-3, 3)(rng));
  }
  return array;
}

}  // namespace

TEST(RandomProgram, GivesTheResultsOfTheCpu) {
  std::mt19937 rng(13);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Operand> operands(1 + rng() % 8);
    for (Operand& operand : operands) operand = {"x", rng() % 2 == 0 ? Role::input : Role::state};
    operands.resize(operands.size() + 1 + rng() % 8, {"out", Role::output});
    // A large Program leaves room only for small tiles, so each core then runs several.
    const bool is_large = trial % 20 == 0;
    const FormulaParams params{static_cast<std::uint32_t>(rng()),
                               is_large ? 150 : static_cast<int>(rng() % 24),
                               is_large || trial % 3 == 0};
    const auto size = static_cast<std::int64_t>(1 + rng() % (is_large ? 3000 : 300));
    Arrays arrays;
    while (arrays.size() < operands.size()) arrays.push_back(make_random_array(size, rng));

    const detail::Operator op = make_random_operator(operands);
    ASSERT_TRUE(are_identical(run_engine(Engine::ascend_sim, op, params, arrays),
                              run_engine(Engine::cpu, op, params, arrays)))
        << "trial " << trial << " of\n"
        << describe_program(op, params, arrays);
  }
}

TEST(RandomProgram, IsRejectedIfItsLiveValuesDoNotFit) {
  constexpr Operand kOperands[] = {{"x", Role::input}, {"out", Role::output}};
  const detail::Operator op = make_random_operator(kOperands);
  const Arrays arrays(2, Array(DType::float32, 10));
  EXPECT_THAT(
      [&] {
        run_engine(Engine::ascend_sim, op, {1, 1500, true}, arrays);
      },
      ::testing::ThrowsMessage<ValueError>(::testing::MatchesRegex(
          "random: engine='ascend-sim' cannot run this: .* live values need .* the A2 .*")));
}

}  // namespace tilewise::testing
