// The entry points, launched as a test for the vendor's debugger would, against the engine.
#include <list>

#include "tests/ascend/support.h"
#include "tests/support.h"
#include "tikicpulib.h"
#include "tilewise/ascend/tiling.h"

using Address = std::uint8_t*;

extern "C" {
void softshrink(Address, Address, Address, Address);
void softshrink_grad(Address, Address, Address, Address, Address);
void pows(Address, Address, Address, Address, Address);
void pows_grad(Address, Address, Address, Address, Address, Address);
void asinh_grad(Address, Address, Address, Address, Address);
void apply_ftrl(Address, Address, Address, Address, Address, Address, Address, Address, Address,
                Address, Address);
}

namespace tilewise::testing {
namespace {

class Entry : public ::testing::Test {
 protected:
  void SetUp() override { engine = Engine::ascend_sim; }
  void TearDown() override { engine = Engine::cpu; }

  /// `given` go in the tiling, and the values of `hidden` in one-element tensors.
  template <class Op, class... Arguments>
  void check(void (*entry)(Arguments...), const char* name, const typename Op::Params& params,
             const Hyperparameters& given, const Hyperparameters& hidden) {
    Hyperparameters hyperparameters = hidden;
    hyperparameters.insert(hyperparameters.end(), given.begin(), given.end());
    for_each_dtype(
        {make_test_case(name, hyperparameters)}, [&](const OperatorTestCase& op, DTypes dtypes) {
          for (const auto& [size, scalars] :
               {std::pair{0, dtypes.main}, {3, DType::float32}, {40001, dtypes.main}}) {
            const Arrays arrays = op.make_typical_arrays(dtypes, size, rng_);
            const Arrays expected = run_contiguous(op, arrays);
            ascend::Formats<Op> formats;
            std::transform(arrays.begin(), arrays.end(), formats.begin(),
                           [](const Array& array) { return to_format(array.dtype()); });
            sim::Chip chip = sim::kA2;
            chip.cores = 2;
            auto tiling = ascend::tile<Op>(size, formats, params, chip);
            tiling.plan.scalars = to_format(scalars);
            // A host that counted too few buffers must do no harm.
            if (size > 3) tiling.plan.elements_per_tile = 255 * 64;

            std::list<Array> values;
            std::list<sim::Borrowed> memory;
            std::array<Address, sizeof...(Arguments)> arguments{};
            auto next = arguments.begin();
            const auto pass = [&](const Array& array) {
              memory.emplace_back(array.address(), array.bytes());
              *next++ = reinterpret_cast<Address>(array.address());
            };
            std::for_each(arrays.begin(), arrays.end() - 1, pass);
            for (const auto& parameter : hidden) {
              values.emplace_back(scalars, 1).set(0, parameter.second);
              pass(values.back());
            }
            pass(arrays.back());
            arguments.back() = reinterpret_cast<Address>(&tiling);
            const int blocks = tiling.plan.cores + 1;  // One is idle.
            std::apply([&](auto... each) { ICPU_RUN_KF(entry, blocks, each...); }, arguments);
            ASSERT_TRUE(are_identical(arrays, expected));
          }
        });
  }

 private:
  std::mt19937 rng_{5};
};

}  // namespace

TEST_F(Entry, ParametersInTheTiling) {
  check<ops::Softshrink>(::softshrink, "softshrink", {0.3f}, {{"lambd", 0.3f}}, {});
  check<ops::SoftshrinkGrad>(::softshrink_grad, "softshrink_grad", {0.3f}, {{"lambd", 0.3f}}, {});
  check<ops::AsinhGrad>(::asinh_grad, "asinh_grad", {}, {}, {});
}

TEST_F(Entry, ExponentInGlobalMemory) {
  for (const float exponent : {2.0f, 1.75f, -5.0f}) {
    check<ops::Pows>(::pows, "pows", {}, {}, {{"exponent", exponent}});
    check<ops::PowsGrad>(::pows_grad, "pows_grad", {}, {}, {{"exponent", exponent}});
  }
}

TEST_F(Entry, FtrlScalarsInGlobalMemory) {
  for (const float power : {0.0f, -0.5f, -0.75f}) {
    check<ops::ApplyFtrl>(::apply_ftrl, "apply_ftrl", {.beta = 0.1f}, {{"beta", 0.1f}},
                          {{"lr", 0.125f}, {"l1", 0.25f}, {"l2", 2}, {"lr_power", power}});
  }
}

TEST_F(Entry, SparseFtrlIsRejectedByName) {
  std::vector<float> var(4, 1), accum(4, 1), linear(4, 1);
  EXPECT_THAT(
      [&] {
        sparse_apply_ftrl(var, accum, linear, std::array{1.0f}, std::array{2}, {.lr = 1}, engine);
      },
      ::testing::ThrowsMessage<ValueError>(
          ::testing::StartsWith("sparse_apply_ftrl: engine is ascend-sim")));
  EXPECT_THAT(accum, ::testing::Each(1));
}

}  // namespace tilewise::testing
