// The lowering's buffer use, and what it rejects.
#include "engines/ascend/engine.h"
#include "kernels/program/tracer.h"
#include "program/pass.h"
#include "tests/ascend/support.h"
#include "tests/support.h"

namespace tilewise::testing {
namespace {

using ir::Value;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Lowers out = formula(x).
template <class Formula>
ascend::LoweredProgram lower_formula(DType dtype, Formula formula) {
  const auto trace = std::make_unique_for_overwrite<ir::Trace>();
  {
    ir::Tracer tracer(*trace, ir::Tracer::Constants::slots);
    const Value x(ir::NodeRef{tracer.record_load(0, dtype)});
    tracer.record_store(formula(x).id, 1, dtype);
  }
  return ascend::lower_program(make_program(*trace), trace->scalars, 1000, sim::kA2);
}

/// Runs a pass that stores 0.1 plus the sum of the inputs. The last tensor is the output.
void run_sum_pass(ir::Precision precision, const std::vector<TensorView>& views) {
  const auto trace = std::make_unique_for_overwrite<ir::Trace>();
  const int input_count = static_cast<int>(views.size()) - 1;
  {
    ir::Tracer tracer(*trace, ir::Tracer::Constants::literals);
    tracer.record({ir::Opcode::precision, ir::Type::none, {static_cast<std::uint32_t>(precision)}});
    std::vector<ir::NodeId> loads(input_count);
    for (int i = 0; i < input_count; ++i) loads[i] = tracer.record_load(i, views[i].dtype());
    Value sum(ir::NodeRef{tracer.record_literal(0.1)});
    for (const ir::NodeId id : loads) sum += Value(ir::NodeRef{id});
    tracer.record_store(sum.id, input_count, views.back().dtype());
  }
  const ir::Pass pass("sum", make_program(*trace), std::vector<ir::Axes>(views.size(), 0b11), 0);
  std::vector<const TensorView*> tensors(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) tensors[i] = &views[i];
  ascend::run_dense(pass, {tensors, nullptr});
}

}  // namespace

TEST(Lowering, RunsAPassWithAnyNumberOfBroadcastInputs) {
  const Array row(DType::bfloat16, 70), out(DType::float32, 210);
  for (int i = 0; i < row.size(); ++i) row.set(i, static_cast<float>(i));
  for (const int input_count : {0, 1, kMaxOperands - 1}) {
    std::vector<TensorView> views(input_count, row.view({3, 70}, {0, 1}));
    views.push_back(out.view({3, 70}));
    run_sum_pass(ir::Precision::single, views);
    for (int i = 0; i < out.size(); ++i) {
      float expected = 0.1f;
      for (int k = 0; k < input_count; ++k) expected += row[i % 70];
      ASSERT_EQ(out[i], expected) << "at " << i << " with " << input_count << " inputs";
    }
  }
}

TEST(Lowering, RejectsFloat64AndBoolPassesByName) {
  const Array out(DType::float32, 4);
  const Tensor mask = Tensor::empty(DType::boolean, {4});
  EXPECT_THAT([&] { run_sum_pass(ir::Precision::float64, {out.view()}); },
              ThrowsMessage<ValueError>(HasSubstr("float64 arithmetic")));
  EXPECT_THAT(
      [&] {
        run_sum_pass(ir::Precision::single, {mask.view(), out.view()});
      },
      ThrowsMessage<ValueError>(HasSubstr("the dtype bool")));
}

TEST(Lowering, ReusesOneScratchTileForAChain) {
  const auto program = lower_formula(DType::float32, [](Value x) {
    Value y = x;
    for (int i = 0; i < 100; ++i) y = y * x;
    return y;
  });
  EXPECT_EQ(program.requirements.scratch_tiles, 1);
  EXPECT_EQ(program.instructions.size(), 100);  // The last one writes the output.
}

TEST(Lowering, ReadsScalarsFromTheirSlots) {
  const auto program = lower_formula(DType::float32, [](Value x) { return x - 3.0f; });
  ASSERT_EQ(program.instructions.size(), 1);
  const auto other_value = std::bit_cast<ir::Word>(5.0f);
  EXPECT_EQ(program.instructions[0].mnemonic, ascend::Mnemonic::add);
  EXPECT_EQ(
      program.instructions[0].scalar.value_or(ascend::ScalarArgument()).evaluate(&other_value),
      -5.0f);
}

TEST(Lowering, RejectsUnsupportedDTypesAndOperationsByName) {
  EXPECT_THAT([] { lower_formula(DType::int32, [](Value x) { return x; }); },
              ThrowsMessage<ValueError>(HasSubstr("the dtype int32")));
  const auto require_positive = [](Value x) {
    ir::Tracer::get_current().record({ir::Opcode::require, ir::Type::none, {(x > 0.0f).id}});
    return x;
  };
  EXPECT_THAT([&] { lower_formula(DType::float32, require_positive); },
              ThrowsMessage<ValueError>(HasSubstr("the operation require")));
}

TEST(Lowering, MovesEachByteOnceOnAnyChip) {
  std::mt19937 rng(12);
  for (int trial = 0; trial < 20; ++trial) {
    sim::Chip chip = sim::kChips[rng() % std::size(sim::kChips)];
    chip.cores = 1 + static_cast<int>(rng() % 8);
    const auto count = static_cast<std::int64_t>(1 + rng() % 100000);
    const Arrays arrays(5, Array(kFloatDTypes[rng() % 3], count));
    for (std::int64_t i = 0; i < count; ++i) arrays[3].set(i, 1);
    const FtrlParams params{.lr = 1, .lr_power = std::array{0.0f, -0.5f, -0.3f, 0.3f}[trial % 4]};
    const sim::Cost cost = measure_cost(apply_ftrl, params, arrays, chip);
    EXPECT_EQ(cost.bytes_in, 4 * arrays[0].bytes());
    EXPECT_EQ(cost.bytes_out, 3 * arrays[0].bytes());
    for (std::int64_t i = 0; i < count; ++i) ASSERT_EQ(arrays[1][i], 1) << i << " of " << count;
  }
}

}  // namespace tilewise::testing
