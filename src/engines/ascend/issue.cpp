#include "engines/ascend/issue.h"

#include "tilewise/ascend/plan.h"

namespace tilewise::ascend {
namespace {

using AscendC::CMPMODE;
using AscendC::RoundMode;
using AscendC::SELMODE;

constexpr std::uint64_t kFloatLanes = kRepeatLanes;
constexpr std::uint64_t kWordLanes = 2 * kFloatLanes;

/// An empty tensor for a source that the instruction does not have.
LocalBytes get_tensor(const TileContext& context, const std::optional<Address>& address) {
  if (!address) return {};
  if (address->region == Region::input) return context.inputs[address->offset];
  if (address->region == Region::output) return context.outputs[address->offset];
  return context.work[address->offset];
}

std::uint8_t get_stride(const std::optional<Address>& address, std::uint8_t dense_stride) {
  return address && address->region == Region::constant ? 0 : dense_stride;
}

template <class T>
AscendC::LocalTensor<T> view_as(const AscendC::LocalTensor<float>& tensor) {
  return tensor.ReinterpretCast<T>();
}

}  // namespace

void issue_instruction(const Instruction& instruction, const TileContext& context) {
  using Word = std::uint16_t;
  const auto& sources = instruction.sources;
  const auto dst = get_tensor(context, instruction.destination).ReinterpretCast<float>();
  const auto a = get_tensor(context, sources[0]).ReinterpretCast<float>();
  const auto b = get_tensor(context, sources[1]).ReinterpretCast<float>();
  const bool has_scalar = instruction.scalar.has_value();
  const float scalar = has_scalar ? instruction.scalar->evaluate(context.scalars) : 0;

  const auto repeats = static_cast<std::uint8_t>(context.repeat_count);
  const int count = context.repeat_count * kRepeatLanes;
  const int mask_word_count = count / 16;
  const AscendC::UnaryRepeatParams unary{1, get_stride(sources[0], 1), 8,
                                         get_stride(sources[0], 8)};
  const AscendC::BinaryRepeatParams binary{1, get_stride(sources[0], 1), get_stride(sources[1], 1),
                                           8, get_stride(sources[0], 8), get_stride(sources[1], 8)};
  const auto issue_compare = [&](CMPMODE mode) {
    const LocalBytes mask = view_as<std::uint8_t>(dst);
    if (has_scalar)
      return AscendC::CompareScalar(mask, a, scalar, mode, kFloatLanes, repeats, unary);
    AscendC::Compare(mask, a, b, mode, kFloatLanes, repeats, binary);
  };

  switch (instruction.mnemonic) {
    case Mnemonic::duplicate: {
      const bool is_block = instruction.destination.region == Region::constant;
      return AscendC::Duplicate(dst, scalar, is_block ? kBlockBytes / 4 : count);
    }
    case Mnemonic::copy:
      return AscendC::DataCopy(dst, a, count);
    case Mnemonic::widen_float16:
      return AscendC::Cast(dst, view_as<half>(a), RoundMode::CAST_NONE, count);
    case Mnemonic::widen_bfloat16:
      return AscendC::Cast(dst, view_as<bfloat16_t>(a), RoundMode::CAST_NONE, count);
    case Mnemonic::narrow_float16:
      return AscendC::Cast(view_as<half>(dst), a, RoundMode::CAST_RINT, count);
    case Mnemonic::narrow_bfloat16:
      return AscendC::Cast(view_as<bfloat16_t>(dst), a, RoundMode::CAST_RINT, count);
    case Mnemonic::abs:
      return AscendC::Abs(dst, a, kFloatLanes, repeats, unary);
    case Mnemonic::sqrt:
      return AscendC::Sqrt(dst, a, kFloatLanes, repeats, unary);
    case Mnemonic::exp:
      return AscendC::Exp(dst, a, kFloatLanes, repeats, unary);
    case Mnemonic::ln:
      return AscendC::Ln(dst, a, kFloatLanes, repeats, unary);
    case Mnemonic::add:
      if (has_scalar) return AscendC::Adds(dst, a, scalar, kFloatLanes, repeats, unary);
      return AscendC::Add(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::sub:
      return AscendC::Sub(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::mul:
      if (has_scalar) return AscendC::Muls(dst, a, scalar, kFloatLanes, repeats, unary);
      return AscendC::Mul(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::div:
      return AscendC::Div(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::min:
      if (has_scalar) return AscendC::Mins(dst, a, scalar, kFloatLanes, repeats, unary);
      return AscendC::Min(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::max:
      if (has_scalar) return AscendC::Maxs(dst, a, scalar, kFloatLanes, repeats, unary);
      return AscendC::Max(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::bit_and:
      return AscendC::And(view_as<Word>(dst), view_as<Word>(a), view_as<Word>(b), kWordLanes,
                          repeats, binary);
    case Mnemonic::bit_or:
      return AscendC::Or(view_as<Word>(dst), view_as<Word>(a), view_as<Word>(b), kWordLanes,
                         repeats, binary);
    case Mnemonic::fused_mul_add:
      return AscendC::FusedMulAdd(dst, a, b, kFloatLanes, repeats, binary);
    case Mnemonic::axpy:
      return AscendC::Axpy(dst, a, scalar, kFloatLanes, repeats, unary);
    case Mnemonic::equal:
      return issue_compare(CMPMODE::EQ);
    case Mnemonic::less:
      return issue_compare(CMPMODE::LT);
    case Mnemonic::less_equal:
      return issue_compare(CMPMODE::LE);
    case Mnemonic::greater:
      return issue_compare(CMPMODE::GT);
    case Mnemonic::greater_equal:
      return issue_compare(CMPMODE::GE);
    case Mnemonic::mask_and:
      return AscendC::And(view_as<Word>(dst), view_as<Word>(a), view_as<Word>(b), mask_word_count);
    case Mnemonic::mask_or:
      return AscendC::Or(view_as<Word>(dst), view_as<Word>(a), view_as<Word>(b), mask_word_count);
    case Mnemonic::mask_not:
      return AscendC::Not(view_as<Word>(dst), view_as<Word>(a), mask_word_count);
    case Mnemonic::select: {
      const LocalBytes mask = get_tensor(context, sources[2]);
      if (has_scalar) {
        return AscendC::Select(dst, mask, a, scalar, SELMODE::VSEL_TENSOR_SCALAR_MODE, kFloatLanes,
                               repeats, binary);
      }
      return AscendC::Select(dst, mask, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, kFloatLanes,
                             repeats, binary);
    }
  }
}

}  // namespace tilewise::ascend
