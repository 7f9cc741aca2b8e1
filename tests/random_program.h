// Random formulas over the whole operation table.
#pragma once

#include <memory>

#include "program/operations.h"
#include "program/program.h"
#include "tests/support.h"

namespace tilewise::testing {

/// Three inputs, one state and two outputs, of any dtypes.
class RandomProgram {
 public:
  static constexpr Operand kOperands[] = {{"a", Role::input},      {"b", Role::input},
                                          {"c", Role::input},      {"state", Role::state},
                                          {"first", Role::output}, {"second", Role::output}};

  /// Whether it is elementwise, has arguments and a result, and is defined for any argument.
  static bool can_record(const ir::Operation& operation) {
    return operation.signature.argument_count > 0 && operation.signature.result != ir::Type::none &&
           !is_shape_operation(operation.opcode) && operation.opcode != ir::Opcode::biased_exp2;
  }

  /// Its first output depends on each of `opcodes`, for which can_record is true.
  RandomProgram(std::span<const ir::Opcode> opcodes, std::mt19937& rng) : rng_(rng) {
    const auto trace = std::make_unique<ir::Trace>();
    {
      ir::Tracer tracer(*trace, ir::Tracer::Constants::slots);
      record_formula(tracer, opcodes);
    }
    program = make_program(*trace);
    scalars.assign(trace->scalars, trace->scalars + trace->scalar_word_count + 1);
  }

  detail::PerOperand<DType> dtypes{};
  ir::Program program;
  std::vector<ir::Word> scalars;

 private:
  template <class Range>
  auto sample(const Range& range) {
    return range[rng_() % std::size(range)];
  }

  void record_formula(ir::Tracer& tracer, std::span<const ir::Opcode> opcodes) {
    const bool is_uniform = rng_() % 2 == 0;
    dtypes.fill(sample(kFloatDTypes));
    for (std::size_t i = 0; i < std::size(kOperands); ++i) {
      if (!is_uniform) dtypes[i] = sample(kFloatDTypes);
      if (is_read(kOperands[i].role)) loads_.push_back(tracer.record_load(i, dtypes[i]));
    }
    values_ = loads_;
    masks_.push_back((to_value(loads_[0]) < to_value(loads_[1])).id);
    ir::Value sum = to_value(sample(loads_));
    for (const ir::Opcode opcode : opcodes) {
      record_operation(tracer, opcode);
      sum += to_value(values_.back());
    }
    tracer.record_store(sample(values_), 3, dtypes[3]);
    tracer.record_store(sum.id, 4, dtypes[4]);
    tracer.record_store(values_.back(), 5, dtypes[5]);
  }

  void record_operation(ir::Tracer& tracer, ir::Opcode opcode) {
    const ir::Signature& signature = get_operation(opcode).signature;
    ir::Node node{opcode, signature.result, {}};
    for (std::size_t i = 0; i < signature.argument_count; ++i) {
      node.fields[i] = sample_argument(tracer, signature.arguments[i]);
    }
    // The sign of a computed NaN is unspecified.
    if (opcode == ir::Opcode::signbit || opcode == ir::Opcode::copysign) {
      node.fields[signature.argument_count - 1] = sample(loads_);
    }
    ir::NodeId result = tracer.record(node);
    if (signature.result == ir::Type::boolean) {
      masks_.push_back(result);
      result = select(ir::Mask(ir::NodeRef{result}), to_value(loads_[2]), 0.25f).id;
    }
    values_.push_back(result);
  }

  ir::NodeId sample_argument(ir::Tracer& tracer, ir::Type type) {
    constexpr float kConstants[] = {-3, -0.7f, -0.0f, 0, 0.3f, 1, 1.7f, 2, 20};
    if (type == ir::Type::boolean) return sample(masks_);
    if (type == ir::Type::exponent) return tracer.record_exponent(Exponent::of(sample(kConstants)));
    if (type == ir::Type::scalar || rng_() % 5 == 0) {
      return tracer.record_constant(sample(kConstants));
    }
    return sample(values_);
  }

  static ir::Value to_value(ir::NodeId id) { return ir::Value(ir::NodeRef{id}); }

  std::mt19937& rng_;
  std::vector<ir::NodeId> loads_;
  std::vector<ir::NodeId> values_;
  std::vector<ir::NodeId> masks_;
};

}  // namespace tilewise::testing
