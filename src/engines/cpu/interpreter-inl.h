// The interpreter. It calls the functions that compiled kernels call, so it gives the same bits.
#pragma once

#include "engines/cpu/interpreter.h"
#include "engines/cpu/interpreter_tile.h"
#include "kernels/cpu/loop-inl.h"

namespace tilewise::cpu {
namespace TILEWISE_ISA {

using ir::Opcode;

using Tile = InterpreterTile<float, kLanes>;

// A pack of numbers may be in an operand's memory, where it need not be aligned.

template <class T>
TILEWISE_INLINE T read_register(const std::byte* address) {
  if constexpr (std::is_base_of_v<Parts<float>, T>) {
    return load(reinterpret_cast<const float*>(address), Whole{});
  } else {
    return *reinterpret_cast<const T*>(address);
  }
}

TILEWISE_INLINE void write_register(std::byte* address, const Parts<float>& value) {
  store(value, reinterpret_cast<float*>(address), Whole{});
}

TILEWISE_INLINE void write_register(std::byte* address, const Mask<float>& value) {
  *reinterpret_cast<Mask<float>*>(address) = value;
}

template <class... Arguments, class Function>
[[gnu::noinline, gnu::flatten]] void map(const Instruction& instruction, const Tile& tile,
                                         Function function) {
  const auto compute = [&](std::byte* result, auto... arguments) {
    write_register(result, function(read_register<Arguments>(arguments)...));
  };
  const auto run = [&]<std::size_t... I>(std::index_sequence<I...>) {
    tile.for_each_pack(compute, tile.iterate_register(instruction.result),
                       tile.iterate_register(instruction.arguments[I])...);
  };
  run(std::index_sequence_for<Arguments...>());
}

template <class T>
[[gnu::noinline, gnu::flatten]] void transfer(const Instruction& instruction, const Tile& tile) {
  const auto load_pack = [](std::byte* elements, std::byte* result) {
    write_register(result, load(reinterpret_cast<const T*>(elements), Whole{}));
  };
  const auto store_pack = [](std::byte* elements, std::byte* value) {
    store(read_register<Parts<float>>(value), reinterpret_cast<T*>(elements), Whole{});
  };
  const PackIterator elements = tile.iterate_operand(get_operand(instruction.node), sizeof(T));
  if (instruction.node.opcode == Opcode::load) {
    tile.for_each_pack(load_pack, elements, tile.iterate_register(instruction.result));
  } else {
    tile.for_each_pack(store_pack, elements, tile.iterate_register(instruction.arguments[0]));
  }
}

[[gnu::noinline, gnu::flatten]] inline void load_random(const Instruction& instruction,
                                                        const Tile& tile) {
  using Input = RandomAccess<RandomForm::uniform, false>;
  const auto load_pack = [&](std::byte* elements, std::byte* result) {
    write_register(result, Input::read<Parts<float>>(elements, 0, tile.call.staged_counters));
  };
  tile.for_each_pack(load_pack, tile.iterate_operand(get_operand(instruction.node), 1),
                     tile.iterate_register(instruction.result));
}

/// Runs an operation whose result depends on V's precision.
template <class V>
TILEWISE_INLINE void execute_function(const Instruction& in, const Tile& tile) {
  using P = Exponent;
  switch (in.node.opcode) {  // clang-format off
    case Opcode::rough_sqrt: return map<V>(in, tile, [](V a) { return rough_sqrt(a); });
    case Opcode::exp: return map<V>(in, tile, [](V a) { return exp(a); });
    case Opcode::expm1: return map<V>(in, tile, [](V a) { return expm1(a); });
    case Opcode::log: return map<V>(in, tile, [](V a) { return log(a); });
    case Opcode::log1p: return map<V>(in, tile, [](V a) { return log1p(a); });
    case Opcode::tanh: return map<V>(in, tile, [](V a) { return tanh(a); });
    case Opcode::sigmoid: return map<V>(in, tile, [](V a) { return sigmoid(a); });
    case Opcode::tanh_derivative: return map<V>(in, tile, [](V a) { return tanh_derivative(a); });
    case Opcode::sigmoid_derivative: return map<V>(in, tile, [](V a) { return sigmoid_derivative(a); });
    case Opcode::erf: return map<V>(in, tile, [](V a) { return erf(a); });
    case Opcode::sin: return map<V>(in, tile, [](V a) { return sin(a); });
    case Opcode::cos: return map<V>(in, tile, [](V a) { return cos(a); });
    case Opcode::power: return map<V, V>(in, tile, [](V a, V b) { return power(a, b); });
    case Opcode::over_cosh: return map<V, V>(in, tile, [](V a, V b) { return over_cosh(a, b); });
    case Opcode::pow: return map<V, P>(in, tile, [](V a, P p) { return pow(a, p); });
    case Opcode::scaled_pow: return map<V, V, P>(in, tile, [](V a, V b, P p) { return scaled_pow(a, b, p); });
    case Opcode::pow_of_sum: return map<V, V, P>(in, tile, [](V a, V b, P p) { return pow_of_sum(a, b, p); });
    case Opcode::pow1pm1: return map<V, float>(in, tile, [](V a, float p) { return pow1pm1(a, p); });
    default: __builtin_trap();  // decompose_for_cpu leaves no other.
  }  // clang-format on
}

/// Calls visit(function), for the function of add, subtract or multiply.
template <class V, class Visit>
TILEWISE_INLINE void visit_arithmetic(Opcode opcode, Visit visit) {
  if (opcode == Opcode::add) return visit([](V a, V b) { return a + b; });
  if (opcode == Opcode::subtract) return visit([](V a, V b) { return a - b; });
  return visit([](V a, V b) { return a * b; });
}

template <class V>
TILEWISE_INLINE void execute_pair(const Instruction& in, const Tile& tile) {
  visit_arithmetic<V>(in.inner_opcode, [&](auto inner) {
    if (in.node.opcode == Opcode::subtract && in.is_inner_second) {
      return map<V, V, V>(in, tile, [=](V a, V b, V c) { return c - inner(a, b); });
    }
    visit_arithmetic<V>(in.node.opcode, [&](auto outer) {
      map<V, V, V>(in, tile, [=](V a, V b, V c) { return outer(inner(a, b), c); });
    });
  });
}

TILEWISE_INLINE void execute(const Instruction& in, const Tile& tile) {
  using V = Floats<Precision::single>;
  using M = Mask<float>;
  if (in.has_inner_operation) return execute_pair<V>(in, tile);
  switch (in.node.opcode) {  // clang-format off
    case Opcode::load:
    case Opcode::store:
      if (get_dtype(in.node) == DType::float32) return transfer<float>(in, tile);
      if (get_dtype(in.node) == DType::float16) return transfer<float16>(in, tile);
      if (get_dtype(in.node) == DType::bfloat16) return transfer<bfloat16>(in, tile);
      return load_random(in, tile);
    case Opcode::negate: return map<V>(in, tile, [](V a) { return -a; });
    case Opcode::abs: return map<V>(in, tile, [](V a) { return abs(a); });
    case Opcode::copysign: return map<V, V>(in, tile, [](V a, V b) { return copysign(a, b); });
    case Opcode::add: return map<V, V>(in, tile, [](V a, V b) { return a + b; });
    case Opcode::subtract: return map<V, V>(in, tile, [](V a, V b) { return a - b; });
    case Opcode::multiply: return map<V, V>(in, tile, [](V a, V b) { return a * b; });
    case Opcode::divide: return map<V, V>(in, tile, [](V a, V b) { return a / b; });
    case Opcode::mul_add: return map<V, V, V>(in, tile, [](V a, V b, V c) { return mul_add(a, b, c); });
    case Opcode::neg_mul_add: return map<V, V, V>(in, tile, [](V a, V b, V c) { return neg_mul_add(a, b, c); });
    case Opcode::fused_mul_add: return map<V, V, V>(in, tile, [](V a, V b, V c) { return fused_mul_add(a, b, c); });
    case Opcode::biased_exp2: return map<V>(in, tile, [](V a) { return biased_exp2(a); });
    case Opcode::min: return map<V, V>(in, tile, [](V a, V b) { return min(a, b); });
    case Opcode::max: return map<V, V>(in, tile, [](V a, V b) { return max(a, b); });
    case Opcode::clamp_to_scalars:
      return map<V, float, float>(in, tile, [](V a, float b, float c) { return clamp_to_scalars(a, b, c); });
    case Opcode::equal: return map<V, V>(in, tile, [](V a, V b) { return a == b; });
    case Opcode::less: return map<V, V>(in, tile, [](V a, V b) { return a < b; });
    case Opcode::less_equal: return map<V, V>(in, tile, [](V a, V b) { return a <= b; });
    case Opcode::greater: return map<V, V>(in, tile, [](V a, V b) { return a > b; });
    case Opcode::greater_equal: return map<V, V>(in, tile, [](V a, V b) { return a >= b; });
    case Opcode::signbit: return map<V>(in, tile, [](V a) { return signbit(a); });
    case Opcode::logical_and: return map<M, M>(in, tile, [](M a, M b) { return a & b; });
    case Opcode::logical_or: return map<M, M>(in, tile, [](M a, M b) { return a | b; });
    case Opcode::logical_not: return map<M>(in, tile, [](M a) { return !a; });
    case Opcode::select: return map<M, V, V>(in, tile, [](M a, V b, V c) { return select(a, b, c); });
    case Opcode::round_to_float16: return map<V>(in, tile, [](V a) { return round_to_float16(a); });
    case Opcode::round_to_bfloat16: return map<V>(in, tile, [](V a) { return round_to_bfloat16(a); });
    case Opcode::rough_round_to_bfloat16: return map<V>(in, tile, [](V a) { return rough_round_to_bfloat16(a); });
    case Opcode::stochastic_round_to_float16:
      return map<V, V>(in, tile, [](V a, V b) { return stochastic_round_to_float16(a, b); });
    case Opcode::stochastic_round_to_bfloat16:
      return map<V, V>(in, tile, [](V a, V b) { return stochastic_round_to_bfloat16(a, b); });
    case Opcode::floor: return map<V>(in, tile, [](V a) { return floor(a); });
    case Opcode::ceil: return map<V>(in, tile, [](V a) { return ceil(a); });
    case Opcode::round: return map<V>(in, tile, [](V a) { return round(a); });
    case Opcode::sqrt: return map<V>(in, tile, [](V a) { return sqrt(a); });
    case Opcode::inverse_square: return map<V>(in, tile, [](V a) { return inverse_square(a); });
    default:
      if (tile.call.bytecode->writes_float32) return execute_function<V>(in, tile);
      return execute_function<Floats<Precision::half>>(in, tile);
  }  // clang-format on
}

TILEWISE_INLINE void fill_register(std::byte* address, float value) {
  write_register(address, Pack<float>(value));
}

/// A scalar is broadcast to a whole pack, so that it can be read as either.
TILEWISE_INLINE void initialize_uniform(const Instruction& instruction, const Tile& tile) {
  const ir::Node& node = instruction.node;
  std::byte* const address = tile.scratch + instruction.result.offset;
  if (node.type == ir::Type::exponent) {
    *reinterpret_cast<Exponent*>(address) =
        read_scalar<Exponent>(tile.call.scalars, get_slot(node));
  } else {
    fill_register(address, get_scalar_value(node, tile.call.scalars));
  }
}

}  // namespace TILEWISE_ISA

template <Isa>
[[gnu::flatten]] void interpret(const KernelCall& call) {
  using namespace TILEWISE_ISA;
  Tile tile{call};
  for (const Instruction& uniform : call.bytecode->uniforms) initialize_uniform(uniform, tile);
  tile.run([](std::byte* address, float value) { fill_register(address, value); },
           [&](const Instruction& instruction) { execute(instruction, tile); });
}

}  // namespace tilewise::cpu
