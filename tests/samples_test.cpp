// The precompiled kernels of the catalogue's sample calls give the interpreter's bits.
#include "engines/cpu/bytecode.h"
#include "engines/cpu/interpreter.h"
#include "engines/cpu/precompiled.h"
#include "engines/cpu/sample_kernels.h"
#include "engines/cpu/source.h"
#include "tests/support.h"
#include "tilewise/exponent.h"

namespace tilewise::testing {
namespace {

constexpr std::int64_t kSampleColumnCount = 128;
constexpr std::int64_t kSampleRowCount = 3;

const cpu::SampleKernels& get_catalogue_kernels() {
  static const cpu::SampleKernels kernels = [] {
    cpu::SampleKernels all;
    const auto add = [&](const auto&... functions) {
      (all.merge(cpu::list_sample_kernels(functions.get_operator())), ...);
    };
    std::apply(add, nn::operators);
    return all;
  }();
  return kernels;
}

std::vector<ir::Word> make_random_scalars(const ir::Program& program, std::mt19937& rng) {
  std::vector<ir::Word> words(program.count_scalar_words());
  std::uniform_real_distribution<float> distribution(-1, 3);
  for (const ir::Node& node : program.nodes) {
    if (node.opcode == ir::Opcode::scalar) {
      words[get_slot(node)] = std::bit_cast<ir::Word>(distribution(rng));
    } else if (node.opcode == ir::Opcode::exponent) {
      const Exponent exponent = Exponent::of(distribution(rng));
      std::memcpy(&words[get_slot(node)], &exponent, sizeof exponent);
    }
  }
  return words;
}

/// The first row is in (0, 1), the second has both signs, and the last also has special values.
Array make_sample_rows(DType dtype, std::mt19937& rng) {
  constexpr float kSpecialValues[] = {0,     -0.0f,     1,          1e-40f, -100,
                                      3e38f, kInfinity, -kInfinity, kNaN};
  Array array(dtype, kSampleRowCount * kSampleColumnCount);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const std::int64_t row = i / kSampleColumnCount;
    const float uniform = std::uniform_real_distribution<float>()(rng);
    array.set(i, row == 0 ? uniform : 20 * uniform - 10);
    if (row == 2 && rng() % 4 == 0) array.set(i, kSpecialValues[rng() % std::size(kSpecialValues)]);
  }
  return array;
}

/// Runs any function on the same random operands and scalars.
class SampleKernelCall {
 public:
  SampleKernelCall(const ir::Program& program, int row_input_count, Isa isa, std::mt19937& rng)
      : program_(program),
        bytecode_(cpu::compile_bytecode(cpu::decompose_for_cpu(program), isa, {row_input_count})),
        scalars_(make_random_scalars(program, rng)) {
    for (const ir::ProgramOperand& operand : program.operands) {
      const bool is_random = operand.dtype == ir::kRandomDType;  // Only its address is read.
      arrays_.push_back(make_sample_rows(is_random ? DType::float32 : operand.dtype, rng));
      row_strides_.push_back(kSampleColumnCount * size_of(operand.dtype));
    }
  }

  /// Returns the operands, of which it writes copies.
  Arrays run(cpu::KernelFunction function) const {
    Arrays results = arrays_;
    std::vector<std::byte*> data;
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      data.push_back((program_.operands[i].is_written ? results : arrays_)[i].address());
    }
    function({.bytecode = &bytecode_,
              .scalars = scalars_.data(),
              .data = data.data(),
              .column_count = kSampleColumnCount,
              .row_count = kSampleRowCount,
              .row_strides = row_strides_.data()});
    return results;
  }

 private:
  const ir::Program& program_;
  cpu::Bytecode bytecode_;
  std::vector<ir::Word> scalars_;
  Arrays arrays_;
  std::vector<std::int64_t> row_strides_;
};

}  // namespace

TILEWISE_SUITE(Samples, kEachIsa);

// A build may precompile only some kernels. test_precompiled.py shows that a full build has all.
TEST_P(Samples, KernelsMatchTheInterpreter) {
  const Isa isa = GetParam().isa;
  int kernel_count = 0;
  for (const auto& [key, program] : get_catalogue_kernels()) {
    const cpu::KernelFunction function = cpu::find_precompiled(program, key.row_input_count, isa);
    if (function == nullptr) continue;
    ++kernel_count;
    const SampleKernelCall call(program, key.row_input_count, isa, rng);
    EXPECT_TRUE(are_identical(call.run(function), call.run(cpu::get_interpreter(isa)))) << key.text;
  }
  if (kernel_count == 0) GTEST_SKIP() << "the build has no kernels for this instruction set";
}

}  // namespace tilewise::testing
