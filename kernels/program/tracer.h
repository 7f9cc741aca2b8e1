// The value type on which a formula runs, which records each operation as a node.
//
// Every call traces, so all of this is inline: the compiler reduces a formula to a few stores.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <initializer_list>

#include "kernels/program/trace.h"
#include "tilewise/errors.h"
#include "tilewise/exponent.h"
#include "tilewise/formula.h"

namespace tilewise::ir {

/// While it lives, this thread's Values record into its Trace.
class Tracer {
 public:
  /// How a float that meets a Value is recorded. Formulas use slots, and passes use literals.
  enum class Constants { slots, literals };

  /// Keeps the first `scalar_word_count` words of the trace's scalars.
  Tracer(Trace& trace, Constants constants, int scalar_word_count = 0)
      : trace_(trace),
        constants_(constants),
        scalar_word_count_(scalar_word_count),
        enclosing_(current_) {
    current_ = this;
  }
  ~Tracer() {
    trace_.node_count = node_count_;
    trace_.scalar_word_count = scalar_word_count_;
    trace_.is_elementwise = is_elementwise_;
    trace_.hash = hash_;
    current_ = enclosing_;
  }
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  static Tracer& get_current() { return *current_; }

  NodeId record(Node node) {
    if (node_count_ == kMaxNodes) throw_too_large();
    // Assembled in registers, since reading back a node's fields as words stalls the processor.
    const std::uint64_t low = static_cast<std::uint64_t>(node.opcode) |
                              static_cast<std::uint64_t>(node.type) << 8 |
                              std::uint64_t{node.axes} << 16 | std::uint64_t{node.fields[0]} << 32;
    const std::uint64_t high = node.fields[1] | std::uint64_t{node.fields[2]} << 32;
    static_assert(std::endian::native == std::endian::little);
    auto* const destination = reinterpret_cast<std::byte*>(&trace_.nodes[node_count_]);
    std::memcpy(destination, &low, sizeof low);
    std::memcpy(destination + sizeof low, &high, sizeof high);
    // A sum, so that the compiler folds all the terms that do not depend on a dtype.
    hash_ += (low * 0x9e3779b97f4a7c15 + high * 0xc2b2ae3d27d4eb4f) * (2 * node_count_ + 1);
    is_elementwise_ = is_elementwise_ && !is_shape_operation(node.opcode);
    return static_cast<NodeId>(node_count_++);
  }

  NodeId record_load(int operand, DType dtype) {
    return record({Opcode::load, Type::number, {to_field(operand), to_field(dtype)}});
  }

  void record_store(NodeId value, int operand, DType dtype) {
    record({Opcode::store, Type::none, {value, to_field(operand), to_field(dtype)}});
  }

  NodeId record_literal(double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    return record({Opcode::literal, Type::scalar, {to_field(bits), to_field(bits >> 32)}});
  }

  NodeId record_constant(double value) {
    return constants_ == Constants::literals ? record_literal(value) : record_scalar(value);
  }

  NodeId record_scalar(double value) {
    const std::uint32_t slot = allocate_slot(static_cast<float>(value));
    trace_.unrounded_scalars[slot] = value;
    return record({Opcode::scalar, Type::scalar, {slot}});
  }

  NodeId record_exponent(const Exponent& value) {
    return record({Opcode::exponent, Type::exponent, {allocate_slot(value)}});
  }

  /// `message` must last for the process.
  void record_check(NodeId condition, NodeId value, const char* message) {
    record({Opcode::check, Type::none, {condition, value, allocate_slot(message)}});
  }

  /// The first nodes of a trace are its operands.
  const OperandInfo& describe_operand(NodeId id) const {
    if (trace_.operands == nullptr || id >= kMaxArrays || trace_.operands[id] == nullptr) {
      throw CompileError("describe takes an operand of a struct that derives from TensorOperator");
    }
    return *trace_.operands[id];
  }

 private:
  template <class T>
  static std::uint32_t to_field(T value) {
    return static_cast<std::uint32_t>(value);
  }

  template <class T>
  std::uint32_t allocate_slot(const T& value) {
    const int slot = scalar_word_count_;
    scalar_word_count_ += sizeof(T) / sizeof(Word);
    if (scalar_word_count_ > kMaxScalarWords) throw_too_large();
    std::memcpy(&trace_.scalars[slot], &value, sizeof(T));
    return to_field(slot);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void throw_too_large() {
    throw CompileError("a formula may have at most 2^20 operations and scalars");
  }

  static inline thread_local Tracer* current_ = nullptr;

  Trace& trace_;
  Constants constants_;
  int node_count_ = 0;
  int scalar_word_count_;
  bool is_elementwise_ = true;
  std::uint64_t hash_ = 0;
  Tracer* enclosing_;
};

/// Refers to a node of any type.
struct NodeRef {
  NodeId id;
};

template <class Result, class... Arguments>
Result record(Opcode opcode, Arguments... arguments) {
  return Result(NodeRef{Tracer::get_current().record({opcode, Result::kType, {arguments.id...}})});
}

// The operations are friends, not templates, so that a float converts in any position.
#define TILEWISE_UNARY(Result, Argument, name, opcode) \
  friend Result name(Argument a) { return record<Result>(Opcode::opcode, a); }
#define TILEWISE_BINARY(Result, Argument, name, opcode) \
  friend Result name(Argument a, Argument b) { return record<Result>(Opcode::opcode, a, b); }
#define TILEWISE_TERNARY(name) \
  friend Value name(Value a, Value b, Value c) { return record<Value>(Opcode::name, a, b, c); }
#define TILEWISE_REDUCTION(name, opcode)                                                       \
  friend Value name(Value a, AxisList axes = {}, bool keepdims = false) {                      \
    const Node node{Opcode::opcode, kType, {a.id, keepdims, axes.from_first}, axes.from_last}; \
    return Value(NodeRef{Tracer::get_current().record(node)});                                 \
  }

/// What a comparison gives.
struct Mask {
  static constexpr Type kType = Type::boolean;
  NodeId id;

  explicit Mask(NodeRef node) : id(node.id) {}

  TILEWISE_BINARY(Mask, Mask, operator&, logical_and)
  TILEWISE_BINARY(Mask, Mask, operator|, logical_or)
  TILEWISE_UNARY(Mask, Mask, operator!, logical_not)

  /// The same mask. A kernel may also have a shorter path for elements where it is true.
  TILEWISE_UNARY(Mask, Mask, expect_true, expect_true)
};

/// The axes of a reduction, as in NumPy: `-1` or `{0, 2}`. The default is all of them.
struct AxisList {
  Axes from_last = 0;
  Axes from_first = 0;

  /// For an array of any rank. Below rank 2 it names no axis, so nothing is reduced.
  static AxisList all_but_first() {
    AxisList list;
    list.from_first = kAllButFirst;
    return list;
  }
  static constexpr Axes kAllButFirst = 0xfffe;

  AxisList() = default;
  AxisList(int axis) : AxisList{axis} {}
  AxisList(std::initializer_list<int> axes) {
    for (const int axis : axes) {
      if (axis < -16 || axis >= 16) throw CompileError("an axis must be from -16 to 15");
      (axis < 0 ? from_last : from_first) |= 1U << (axis < 0 ? -1 - axis : axis);
    }
  }
};

/// A formula's V.
struct Value {
  using AxisList = ir::AxisList;  // A formula's header does not include this one.
  static constexpr Type kType = Type::number;
  NodeId id;

  explicit Value(NodeRef node) : id(node.id) {}
  Value(double constant = 0) : id(Tracer::get_current().record_constant(constant)) {}

  TILEWISE_UNARY(Value, Value, operator-, negate)
  TILEWISE_UNARY(Value, Value, abs, abs)
  TILEWISE_UNARY(Value, Value, sqrt, sqrt)
  TILEWISE_UNARY(Value, Value, rough_sqrt, rough_sqrt)
  TILEWISE_UNARY(Value, Value, inverse_square, inverse_square)
  TILEWISE_UNARY(Value, Value, exp, exp)
  TILEWISE_UNARY(Value, Value, expm1, expm1)
  TILEWISE_UNARY(Value, Value, log, log)
  TILEWISE_UNARY(Value, Value, log1p, log1p)
  TILEWISE_UNARY(Value, Value, tanh, tanh)
  TILEWISE_UNARY(Value, Value, sigmoid, sigmoid)
  TILEWISE_UNARY(Value, Value, rsqrt, rsqrt)
  TILEWISE_UNARY(Value, Value, erf, erf)
  TILEWISE_UNARY(Value, Value, erfc, erfc)
  TILEWISE_UNARY(Value, Value, sin, sin)
  TILEWISE_UNARY(Value, Value, cos, cos)
  TILEWISE_UNARY(Value, Value, atan, atan)
  TILEWISE_UNARY(Value, Value, silu, silu)
  TILEWISE_UNARY(Value, Value, gelu, gelu)
  TILEWISE_UNARY(Value, Value, gelu_tanh, gelu_tanh)
  TILEWISE_UNARY(Value, Value, floor, floor)
  TILEWISE_UNARY(Value, Value, ceil, ceil)
  TILEWISE_UNARY(Value, Value, round, round)
  TILEWISE_UNARY(Value, Value, sign, sign)
  TILEWISE_UNARY(Value, Value, column_index, column_index)
  TILEWISE_UNARY(Value, Value, detach, detach)
  TILEWISE_UNARY(Value, Value, save, save)
  TILEWISE_UNARY(Mask, Value, signbit, signbit)
  TILEWISE_UNARY(Mask, Value, isnan, isnan)
  TILEWISE_UNARY(Mask, Value, isfinite, isfinite)
  TILEWISE_BINARY(Value, Value, operator+, add)
  TILEWISE_BINARY(Value, Value, operator-, subtract)
  TILEWISE_BINARY(Value, Value, operator*, multiply)
  TILEWISE_BINARY(Value, Value, operator/, divide)
  TILEWISE_BINARY(Value, Value, min, min)
  TILEWISE_BINARY(Value, Value, max, max)
  TILEWISE_BINARY(Value, Value, copysign, copysign)
  TILEWISE_BINARY(Value, Value, over_cosh, over_cosh)
  TILEWISE_BINARY(Value, Value, pow, power)
  TILEWISE_BINARY(Value, Value, broadcast, broadcast)
  TILEWISE_BINARY(Mask, Value, operator==, equal)
  TILEWISE_BINARY(Mask, Value, operator!=, not_equal)
  TILEWISE_BINARY(Mask, Value, operator<, less)
  TILEWISE_BINARY(Mask, Value, operator<=, less_equal)
  TILEWISE_BINARY(Mask, Value, operator>, greater)
  TILEWISE_BINARY(Mask, Value, operator>=, greater_equal)
  TILEWISE_TERNARY(mul_add)
  TILEWISE_TERNARY(neg_mul_add)
  TILEWISE_TERNARY(fused_mul_add)
  TILEWISE_TERNARY(clamp)
  TILEWISE_TERNARY(with_derivative)
  TILEWISE_REDUCTION(sum, reduce_sum)
  TILEWISE_REDUCTION(mean, reduce_mean)
  TILEWISE_REDUCTION(amax, reduce_max)
  TILEWISE_REDUCTION(logsumexp, reduce_logsumexp)
  TILEWISE_REDUCTION(count_elements, count)

  friend const OperandInfo& describe(Value operand) {
    return Tracer::get_current().describe_operand(operand.id);
  }

  // These count `dim` from the first axis, or from -1.
  friend Value unsqueeze(Value x, int dim) { return record_along(Opcode::unsqueeze, dim, x.id); }
  friend Value squeeze(Value x, int dim) { return record_along(Opcode::squeeze, dim, x.id); }
  friend Value first_half(Value x, int dim) { return record_along(Opcode::first_half, dim, x.id); }
  friend Value second_half(Value x, int dim) {
    return record_along(Opcode::second_half, dim, x.id);
  }
  friend Value join_halves(Value first, Value second, int dim) {
    return record_along(Opcode::join_halves, dim, first.id, second.id);
  }

  /// x rounded to `dtype`, which is then the dtype of any result that is computed from it.
  friend Value cast(Value x, DType dtype) {
    const Node node{Opcode::cast, kType, {x.id, static_cast<std::uint32_t>(dtype)}};
    return Value(NodeRef{Tracer::get_current().record(node)});
  }

  /// If `condition` is false anywhere, a call on the CPU throws ValueError with `message` and such
  /// an element of `value`, and writes nothing. Other devices skip the check.
  friend void check(Mask condition, Value value, const char* message) {
    Tracer::get_current().record_check(condition.id, value.id, message);
  }

  /// A multiple of 2^-24 in [0, 1) for each element of `like`: a hash of `seed` and of the
  /// element's row-major index.
  friend Value random_uniform(Value like, double seed) {
    return record<Value>(Opcode::random_uniform, like, Value(seed));
  }

  friend void operator+=(Value& a, Value b) { a = a + b; }
  friend void operator-=(Value& a, Value b) { a = a - b; }
  friend void operator*=(Value& a, Value b) { a = a * b; }
  friend void operator/=(Value& a, Value b) { a = a / b; }

  friend Value clamp(Value x, double low, double high) {
    return record<Value>(Opcode::clamp_to_scalars, x, Value(low), Value(high));
  }

  friend Value pow(Value x, const Exponent& p) { return record<Value>(Opcode::pow, x, to_node(p)); }
  friend Value pow(Value x, float p) { return pow(x, Exponent::of(p)); }
  friend Value scaled_pow(Value scale, Value x, const Exponent& p) {
    return record<Value>(Opcode::scaled_pow, scale, x, to_node(p));
  }
  friend Value pow_of_sum(Value a, Value b, const Exponent& p) {
    return record<Value>(Opcode::pow_of_sum, a, b, to_node(p));
  }
  friend Value pow1pm1(Value x, double p) { return record<Value>(Opcode::pow1pm1, x, Value(p)); }

  /// The value that storing x as `dtype` would leave.
  friend Value round_to(Value x, DType dtype) {
    if (dtype == DType::float16) return record<Value>(Opcode::round_to_float16, x);
    if (dtype == DType::bfloat16) return record<Value>(Opcode::round_to_bfloat16, x);
    return x;
  }

  /// One of the two values of `dtype` around x, with probabilities that make its mean x. The random
  /// bits are a hash of `seed` and of the element's row-major index.
  friend Value round_stochastically(Value x, DType dtype, double seed) {
    if (dtype != DType::float16 && dtype != DType::bfloat16) return x;
    return record<Value>(get_stochastic_rounding(dtype), x, random_uniform(x, seed));
  }

  /// A faster round_to. A zero may have either sign, and for bfloat16 a subnormal x, or one of
  /// 2^111 and up, may keep more bits.
  friend Value rough_round_to(Value x, DType dtype) {
    if (dtype != DType::bfloat16) return round_to(x, dtype);
    return record<Value>(Opcode::rough_round_to_bfloat16, x);
  }

 private:
  static Value record_along(Opcode opcode, int dim, NodeId a, NodeId b = 0) {
    const Node node{opcode, kType, {a, b, static_cast<std::uint32_t>(dim)}};
    return Value(NodeRef{Tracer::get_current().record(node)});
  }

  static NodeRef to_node(const Exponent& p) { return {Tracer::get_current().record_exponent(p)}; }
};

#undef TILEWISE_UNARY
#undef TILEWISE_BINARY
#undef TILEWISE_TERNARY
#undef TILEWISE_REDUCTION

inline Value select(Mask mask, Value if_true, Value if_false) {
  return record<Value>(Opcode::select, mask, if_true, if_false);
}

}  // namespace tilewise::ir
