#include "engines/ascend/selection.h"

#include <variant>

#include "program/operations.h"

namespace tilewise::ascend {
namespace {

/// Where a node's value is.
using Argument = std::variant<BufferId, ScalarArgument>;

bool is_scalar(const Argument& argument) {
  return std::holds_alternative<ScalarArgument>(argument);
}

ScalarArgument scale_scalar(const Argument& argument, float factor) {
  const auto& scalar = std::get<ScalarArgument>(argument);
  return {scalar.factor * factor, scalar.slot};
}

class InstructionSelector {
 public:
  explicit InstructionSelector(const ir::Program& program)
      : program_(program), last_uses_(find_last_uses(program)) {}

  VirtualCode select_all() && {
    for (const ir::Node& node : program_.nodes) values_.push_back(select_node(node));
    return std::move(code_);
  }

 private:
  Argument select_node(const ir::Node& node) {
    std::array<Argument, 3> arguments;
    for (int i = 0; const ir::NodeId id : get_arguments(node)) arguments[i++] = values_[id];
    const auto& [a, b, c] = arguments;
    switch (node.opcode) {  // clang-format off
      using enum ir::Opcode;
      case load: return select_load(get_operand(node), get_dtype(node));
      case store: return select_store(a, get_operand(node), get_dtype(node));
      case precision: return {};  // Every function has one accuracy.
      case scalar: return ScalarArgument{1, get_slot(node)};
      case literal: return ScalarArgument{get_scalar_value(node, nullptr)};
      case negate: return select_negate(a);
      case abs: return emit_unary(Mnemonic::abs, a);
      case sqrt: return emit_unary(Mnemonic::sqrt, a);
      case exp: return emit_unary(Mnemonic::exp, a);
      case log: return emit_unary(Mnemonic::ln, a);
      case copysign: return select_copysign(a, b);
      case add: return emit_commutative(Mnemonic::add, a, b);
      case subtract: return select_subtract(a, b);
      case multiply: return select_multiply(node, a, b);
      case divide: return emit_binary(Mnemonic::div, a, b);
      case mul_add: return select_mul_add(node);
      case min: return emit_commutative(Mnemonic::min, a, b);
      case max: return emit_commutative(Mnemonic::max, a, b);
      case equal: return emit_scalar_form(Mnemonic::equal, a, b, Region::mask);
      case less: return emit_scalar_form(Mnemonic::less, a, b, Region::mask);
      case less_equal: return emit_scalar_form(Mnemonic::less_equal, a, b, Region::mask);
      case greater: return emit_scalar_form(Mnemonic::greater, a, b, Region::mask);
      case greater_equal: return emit_scalar_form(Mnemonic::greater_equal, a, b, Region::mask);
      case logical_and: return emit_binary(Mnemonic::mask_and, a, b, Region::mask);
      case logical_or: return emit_binary(Mnemonic::mask_or, a, b, Region::mask);
      case logical_not: return emit_unary(Mnemonic::mask_not, a, Region::mask);
      case select: return select_conditional(a, b, c);
      case round_to_float16: return select_rounding(a, DType::float16);
      case round_to_bfloat16: return select_rounding(a, DType::bfloat16);
      default:  // clang-format on
        throw ValueError("the operation " + std::string(ir::get_operation(node.opcode).name) +
                         " is not supported");
    }
  }

  BufferId select_load(int operand, DType dtype) {
    const BufferId input = add_buffer(Region::input, operand);
    return dtype == DType::float32 ? input : emit_widen(input, dtype);
  }

  BufferId select_store(const Argument& value, int operand, DType dtype) {
    const BufferId tile = to_tile(value);
    if (dtype != DType::float32) {
      return emit_narrow(add_buffer(Region::output, operand), tile, dtype);
    }
    if (code_.buffers[tile].region != Region::scratch) {
      return emit({Mnemonic::copy, add_buffer(Region::output, operand), {tile}});
    }
    code_.buffers[tile] = {Region::output, operand};  // It is computed there, and needs no copy.
    return tile;
  }

  Argument select_negate(const Argument& a) {
    if (is_scalar(a)) return scale_scalar(a, -1);
    return emit_scalar_form(Mnemonic::mul, a, ScalarArgument{-1});
  }

  BufferId select_copysign(const Argument& magnitude, const Argument& sign) {
    const BufferId sign_bit = emit_binary(Mnemonic::bit_and, sign, ScalarArgument{-0.0f});
    return emit_binary(Mnemonic::bit_or, emit_unary(Mnemonic::abs, magnitude), sign_bit);
  }

  BufferId select_subtract(const Argument& a, const Argument& b) {
    if (is_scalar(b)) return emit_scalar_form(Mnemonic::add, a, scale_scalar(b, -1));
    return emit_binary(Mnemonic::sub, a, b);
  }

  Argument select_multiply(const ir::Node& node, const Argument& a, const Argument& b) {
    const ir::Node& left = program_.nodes[node.fields[0]];
    const ir::Node& right = program_.nodes[node.fields[1]];
    if (left.opcode == ir::Opcode::scalar && right.opcode == ir::Opcode::literal) {
      return scale_scalar(a, get_scalar_value(right, nullptr));
    }
    return emit_commutative(Mnemonic::mul, a, b);
  }

  /// One instruction, if it can overwrite an argument that has no later use. A scratch tile is
  /// preferred to an input, because it can become an output without a copy.
  BufferId select_mul_add(const ir::Node& node) {
    const auto [x, y, z] = node.fields;
    const Argument a = values_[x], b = values_[y], c = values_[z];
    for (const Region region : {Region::scratch, Region::input}) {
      // Axpy comes first, because it takes its scalar without a Duplicate.
      if (can_overwrite(z, region) && is_scalar(b)) return emit_axpy(c, a, b);
      if (can_overwrite(z, region) && is_scalar(a)) return emit_axpy(c, b, a);
      if (can_overwrite(x, region)) return emit_fused_mul_add(a, b, c);
      if (can_overwrite(y, region)) return emit_fused_mul_add(b, a, c);
    }
    return emit_commutative(Mnemonic::add, emit_commutative(Mnemonic::mul, a, b), c);
  }

  BufferId select_conditional(const Argument& mask, const Argument& a, const Argument& b) {
    const BufferId result = emit_scalar_form(Mnemonic::select, a, b);
    code_.instructions.back().sources[2] = std::get<BufferId>(mask);
    return result;
  }

  BufferId select_rounding(const Argument& a, DType dtype) {
    const BufferId tile = to_tile(a);
    return emit_widen(emit_narrow(add_buffer(Region::scratch), tile, dtype), dtype);
  }

  /// Whether the node being selected is the last use of `id`, whose value is in `region`.
  bool can_overwrite(ir::NodeId id, Region region) const {
    const auto* const buffer = std::get_if<BufferId>(&values_[id]);
    return buffer && code_.buffers[*buffer].region == region && last_uses_[id] == values_.size();
  }

  BufferId add_buffer(Region region, int index = 0) {
    code_.buffers.push_back({region, index});
    return code_.buffers.size() - 1;
  }

  BufferId emit(const VirtualInstruction& instruction) {
    return code_.instructions.emplace_back(instruction).destination;
  }

  /// A scalar is duplicated into a new buffer of `region`.
  BufferId to_buffer(const Argument& a, Region region, int index) {
    if (!is_scalar(a)) return std::get<BufferId>(a);
    return emit({Mnemonic::duplicate, add_buffer(region, index), {}, std::get<ScalarArgument>(a)});
  }
  BufferId to_tile(const Argument& a) { return to_buffer(a, Region::scratch, 0); }
  BufferId to_source(const Argument& a, int index) { return to_buffer(a, Region::constant, index); }

  BufferId emit_unary(Mnemonic mnemonic, const Argument& a, Region region = Region::scratch) {
    return emit({mnemonic, add_buffer(region), {to_source(a, 0)}});
  }

  BufferId emit_binary(Mnemonic mnemonic, const Argument& a, const Argument& b,
                       Region region = Region::scratch) {
    return emit({mnemonic, add_buffer(region), {to_source(a, 0), to_source(b, 1)}});
  }

  /// For an instruction whose second source may be a scalar.
  BufferId emit_scalar_form(Mnemonic mnemonic, const Argument& a, const Argument& b,
                            Region region = Region::scratch) {
    if (!is_scalar(b)) return emit_binary(mnemonic, a, b, region);
    return emit({mnemonic, add_buffer(region), {to_source(a, 0)}, std::get<ScalarArgument>(b)});
  }

  BufferId emit_commutative(Mnemonic mnemonic, const Argument& a, const Argument& b) {
    return is_scalar(a) ? emit_scalar_form(mnemonic, b, a) : emit_scalar_form(mnemonic, a, b);
  }

  BufferId emit_fused_mul_add(const Argument& target, const Argument& a, const Argument& b) {
    return emit(
        {Mnemonic::fused_mul_add, std::get<BufferId>(target), {to_source(a, 0), to_source(b, 1)}});
  }

  BufferId emit_axpy(const Argument& target, const Argument& a, const Argument& factor) {
    return emit({Mnemonic::axpy,
                 std::get<BufferId>(target),
                 {to_source(a, 0)},
                 std::get<ScalarArgument>(factor)});
  }

  BufferId emit_widen(BufferId source, DType dtype) {
    const bool is_float16 = dtype == DType::float16;
    return emit_unary(is_float16 ? Mnemonic::widen_float16 : Mnemonic::widen_bfloat16, source);
  }

  BufferId emit_narrow(BufferId destination, BufferId source, DType dtype) {
    const bool is_float16 = dtype == DType::float16;
    return emit(
        {is_float16 ? Mnemonic::narrow_float16 : Mnemonic::narrow_bfloat16, destination, {source}});
  }

  const ir::Program& program_;
  std::vector<ir::NodeId> last_uses_;
  std::vector<Argument> values_;  // Of the nodes selected so far.
  VirtualCode code_;
};

}  // namespace

VirtualCode select_instructions(const ir::Program& program) {
  return InstructionSelector(program).select_all();
}

}  // namespace tilewise::ascend
