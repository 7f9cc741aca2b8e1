// The formula functions, against the error bounds of the operation table.
#include "probes.h"
#include "program/float64.h"
#include "program/operations.h"
#include "tests/support.h"

namespace tilewise::testing {
namespace {

using ir::Opcode;

constexpr Opcode kSweptOpcodes[] = {
    // clang-format off
    Opcode::not_equal, Opcode::isnan, Opcode::isfinite,
    Opcode::round_to_float16, Opcode::round_to_bfloat16, Opcode::round_to_float32,
    Opcode::floor, Opcode::ceil, Opcode::round, Opcode::sign,
    Opcode::rsqrt, Opcode::exp, Opcode::log, Opcode::tanh, Opcode::sigmoid,
    Opcode::tanh_derivative, Opcode::sigmoid_derivative,
    Opcode::erf, Opcode::erfc, Opcode::sin, Opcode::cos, Opcode::atan, Opcode::power,
};  // clang-format on

/// Stores each of kSweptOpcodes applied to operand 0, or to operands 0 and 1.
void trace_swept_opcodes(const detail::Operator&, const void*, const DType* dtypes,
                         ir::Trace& trace) {
  ir::Tracer tracer(trace, ir::Tracer::Constants::slots);
  trace.unwritten_output = -1;
  const ir::NodeId x = tracer.record_load(0, dtypes[0]);
  const ir::NodeId y = tracer.record_load(1, dtypes[1]);
  std::vector<ir::NodeId> results;
  for (const Opcode opcode : kSweptOpcodes) {
    const ir::Signature& signature = get_operation(opcode).signature;
    const ir::NodeId id =
        tracer.record({opcode, signature.result, {x, signature.argument_count > 1 ? y : 0}});
    const bool is_mask = signature.result == ir::Type::boolean;
    results.push_back(is_mask ? select(ir::Mask(ir::NodeRef{id}), 1.0f, 0.0f).id : id);
  }
  for (int operand = 2; const ir::NodeId id : results)
    tracer.record_store(id, operand++, dtypes[0]);
}

/// An array for each of kSweptOpcodes, from the target under test.
Arrays compute_swept_opcodes(const Array& x, const Array& y) {
  static const std::vector<Operand> operands = [] {
    std::vector<Operand> list{{"x", Role::input}, {"y", Role::input}};
    list.resize(2 + std::size(kSweptOpcodes), {"out", Role::output});
    return list;
  }();
  static const detail::Operator op{"swept", operands, {}, 0, nullptr, trace_swept_opcodes};
  Arrays results(std::size(kSweptOpcodes), x);
  std::vector<TensorView> views = make_views(results);
  views.insert(views.begin(), {x.view(), y.view()});
  if (runner != nullptr) {
    runner(op, views, nullptr, nullptr);
  } else {
    std::vector<const TensorView*> tensors(views.size());
    for (std::size_t i = 0; i < views.size(); ++i) tensors[i] = &views[i];
    detail::call(op, tensors, nullptr, engine);
  }
  return results;
}

Array make_float32_sweep(std::int64_t size, std::mt19937& rng) {
  return make_sweep_arrays(make_test_case("softshrink", {}), {DType::float32}, size, rng)[0];
}

/// x has every 16-bit value, or a sample of float32, followed by each pair of special values.
std::pair<Array, Array> make_argument_pairs(DType dtype, std::mt19937& rng) {
  constexpr float kSpecial[] = {0,
                                0x1p-149f,
                                0x1.8p-133f,
                                0x1p-25f,
                                0.5f,
                                1,
                                0x1.01p0f,
                                0x1.006p0f,
                                2,
                                2.5f,
                                3,
                                9.9f,
                                50,
                                100,
                                65520,
                                0x1p22f + 0.5f,
                                0x1p23f + 1,
                                0x1.921fb6p0f,
                                0x1.921fb6p1f,
                                0x1.f9cbe2p7f,
                                0x1.03p120f,
                                0x1.ffp127f,
                                kInfinity,
                                kNaN};
  const Array sweep =
      dtype == DType::float32 ? make_float32_sweep(30000, rng) : make_all_values(dtype);
  constexpr std::int64_t kCount = 2 * std::ssize(kSpecial);
  Array x(dtype, sweep.size() + kCount * kCount), y = x;
  std::uniform_real_distribution<float> sample_exponent(-12, 12);
  for (std::int64_t i = 0; i < sweep.size(); ++i) {
    const float exponents[] = {sample_exponent(rng), std::round(sample_exponent(rng)),
                               sweep[rng() % sweep.size()]};
    x.set(i, sweep[i]);
    y.set(i, exponents[i % 3] + 0.0f);  // Adding 0 quiets a NaN, as C99 pow requires.
  }
  const auto get_special = [&](std::int64_t i) {
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): i is below kCount.
    return kSpecial[i / 2] * (i % 2 == 0 ? 1.0f : -1.0f);
  };
  for (std::int64_t i = 0; i < kCount * kCount; ++i) {
    x.set(sweep.size() + i, get_special(i / kCount));
    y.set(sweep.size() + i, get_special(i % kCount));
  }
  return {x, y};
}

Expected evaluate_definition(Opcode opcode, double x, double y) {
  const double bound = get_operation(opcode).error_bound;
  Expected expected{0, bound == 0 ? ErrorBound{0.5, 0.5} : ErrorBound{bound, 0.6}};
  const bool is_periodic = opcode == Opcode::sin || opcode == Opcode::cos;
  if (opcode == Opcode::not_equal) {
    expected.value = x != y ? 1 : 0;
  } else if (is_periodic && engine == Engine::ascend_sim && std::abs(x) > 0x1p16) {
    expected.value = kNaN;
  } else {
    ir::visit_float64_function(opcode, [&](auto function) { expected.value = function(x, y, 0); });
  }
  return expected;
}

}  // namespace

TILEWISE_SUITE(Vocabulary, kEachEngine);

TEST_P(Vocabulary, OperationsMatchTheirFloat64Definitions) {
  for (const DType dtype : kFloatDTypes) {
    const auto [x, y] = make_argument_pairs(dtype, rng);
    const Arrays results = compute_swept_opcodes(x, y);
    for (std::size_t k = 0; k < results.size(); ++k) {
      for (std::int64_t i = 0; i < x.size(); ++i) {
        const Expected expected = evaluate_definition(kSweptOpcodes[k], x[i], y[i]);
        if (is_within_bound(results[k][i], expected, dtype)) continue;
        ADD_FAILURE() << get_operation(kSweptOpcodes[k]).name << '(' << x[i] << ", " << y[i]
                      << ") in " << to_string(dtype) << " is " << results[k][i] << ", off by "
                      << compute_ulp_error(results[k][i], expected, dtype) << " ULP";
        break;
      }
    }
  }
}

TEST_P(Vocabulary, LimitsAndValuesAtZeroAreExact) {
  Array x(DType::float32, 3);
  for (int i = 0; const float value : {-kInfinity, 0.0f, kInfinity}) x.set(i++, value);
  const Arrays results = compute_swept_opcodes(x, x);
  for (std::size_t k = 0; k < results.size(); ++k) {
    for (int i = 0; i < x.size(); ++i) {
      const auto expected =
          static_cast<float>(evaluate_definition(kSweptOpcodes[k], x[i], x[i]).value);
      EXPECT_TRUE(are_identical(results[k][i], expected))
          << get_operation(kSweptOpcodes[k]).name << '(' << x[i] << ") is " << results[k][i];
    }
  }
}

TEST_P(Vocabulary, ResultsDoNotDependOnOtherLanes) {
  const Array x = make_float32_sweep(4000, rng);
  const Array mixed = x;  // NOLINT(performance-unnecessary-copy-initialization): `set` is const.
  for (std::int64_t i = 0; i < x.size(); i += 7) mixed.set(i, -kInfinity);
  const Arrays expected = compute_swept_opcodes(x, x);
  const Arrays actual = compute_swept_opcodes(mixed, x);
  for (std::size_t k = 0; k < actual.size(); ++k) {
    for (std::int64_t i = 0; i < x.size(); i += 7) actual[k].set(i, expected[k][i]);
  }
  EXPECT_TRUE(are_identical(actual, expected));
}

TEST_P(Vocabulary, FunctionsMeetTheirBounds) {
  const auto get_bound = [](Opcode opcode) {
    return ErrorBound{get_operation(opcode).error_bound, opcode == Opcode::rough_sqrt ? 0.75 : 0.6};
  };
  for (const DType dtype : kFloatDTypes) {
    const Array x =
        dtype == DType::float32 ? make_float32_sweep(200000, rng) : make_all_values(dtype);
    if (dtype == DType::float32) {
      for (int i = 0; i < 22000; ++i) x.set(i, -110 + 0.01f * static_cast<float>(i));
    }
    const Arrays out(9, x);
    std::vector<TensorView> views = make_views(out);
    views.insert(views.begin(), x.view());
    call_operator(probes::functions, {}, views);
    for (std::int64_t i = 0; i < x.size(); ++i) {
      const double value = x[i];
      // Above 200 the exponentials overflow float32, but the float64 reference must stay finite.
      const double clamped = std::isfinite(value) ? std::min(value, 200.0) : value;
      const std::array<Expected, 9> expected{
          {{std::exp(clamped), get_bound(Opcode::exp)},
           {std::expm1(clamped), get_bound(Opcode::expm1), {}, true, false},
           {std::log1p(value), get_bound(Opcode::log1p), {}, true, false},
           {std::sqrt(value), get_bound(Opcode::rough_sqrt)},
           {std::expm1(-0.7f * std::log1p(std::abs(value))),
            get_bound(Opcode::pow1pm1),
            {},
            true,
            false},
           {std::pow(std::abs(value) + 0.1f, 2), get_bound(Opcode::pow_of_sum)},
           {std::log(value), get_bound(Opcode::log)},
           {std::tanh(value), get_bound(Opcode::tanh)},
           {1 / (1 + std::exp(-value)), get_bound(Opcode::sigmoid)}}};
      for (std::size_t k = 0; k < out.size(); ++k) {
        const float actual = out[k][i];
        ASSERT_TRUE(is_within_bound(actual, expected[k], dtype))
            << probes::ops::Functions::operands[k + 1].name << '(' << value << ") in "
            << to_string(dtype) << " is " << actual << ", off by "
            << compute_ulp_error(actual, expected[k], dtype) << " ULP";
      }
    }
  }
}

TEST_P(Vocabulary, MinMaxAndClampPropagateNaN) {
  constexpr float kValues[] = {kNaN, -kInfinity, -2, 0.5f, 3, kInfinity};
  const auto compute_min = [](float a, float b) {
    return std::isunordered(a, b) ? kNaN : std::min(a, b);
  };
  const auto compute_max = [&](float a, float b) { return -compute_min(-a, -b); };
  for (const DType dtype : kFloatDTypes) {
    for (const float limit : kValues) {
      Arrays actual(7, Array(dtype, 216)), expected = actual;
      for (int i = 0; i < 216; ++i) {
        const float x = kValues[i % 6], a = kValues[i / 6 % 6], b = kValues[i / 36];
        const float row[] = {x,
                             a,
                             b,
                             compute_min(x, a),
                             compute_max(x, a),
                             compute_min(compute_max(x, a), b),
                             compute_min(compute_max(x, -2), limit)};
        for (int k = 0; k < 7; ++k) expected[k].set(i, row[k]);
        for (int k = 0; k < 3; ++k) actual[k].set(i, row[k]);
      }
      call_operator(probes::extrema, {limit}, make_views(actual));
      EXPECT_TRUE(are_identical(actual, expected)) << to_string(dtype) << ", limit " << limit;
    }
  }
}

TEST_P(Vocabulary, StateMayComeFirstAndBeWiderThanTheInput) {
  for (const DTypes dtypes :
       {DTypes{DType::float32}, DTypes{DType::float16}, DTypes{DType::bfloat16, DType::float32}}) {
    Arrays arrays{Array(dtypes.state, 100), Array(dtypes.state, 100), Array(dtypes.main, 100)};
    for (int i = 0; i < 100; ++i) {
      arrays[0].set(i, 8);
      arrays[1].set(i, 1);
      arrays[2].set(i, static_cast<float>(i % 5 - 2));
    }
    call_operator(probes::running_mean, {-0.25f}, make_views(arrays));
    for (int i = 0; i < 100; ++i) {
      ASSERT_EQ(arrays[0][i], 6 + arrays[2][i] / 4) << to_string(dtypes);
      ASSERT_EQ(arrays[1][i], i % 5 % 4 == 0 ? 2 : 1) << to_string(dtypes);
    }
  }
}

TEST(Vocabulary, EachStateKeepsItsOwnDType) {
  std::vector<bfloat16> mean(1);
  std::vector<float> outliers{1000};
  probes::running_mean(mean, outliers, std::vector<float16>{float16(3.0f)}, {0.5f});
  EXPECT_EQ(mean[0], 1.5f);
  EXPECT_EQ(outliers[0], 1001);
}

}  // namespace tilewise::testing
