// Instructions on integers, and those that only move bits.
#include <algorithm>

#include "elements.h"
#include "kernels.h"

namespace tilewise::sim {
namespace {

template <class T>
std::int64_t compute_result(Op op, std::int64_t a, std::int64_t b) {
  constexpr std::int64_t kMagnitudeMask = std::numeric_limits<T>::max();
  switch (op) {  // clang-format off
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::max: return std::max(a, b);
    case Op::min: return std::min(a, b);
    case Op::add_relu: return std::max<std::int64_t>(a + b, 0);
    case Op::sub_relu: return std::max<std::int64_t>(a - b, 0);
    case Op::relu: return std::max<std::int64_t>(a, 0);
    case Op::bit_not: return static_cast<T>(~a);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::shift_right: return a >> b;
    // A signed ShiftLeft keeps the sign.
    default: return (a & ~kMagnitudeMask) | (a << b & kMagnitudeMask);
  }  // clang-format on
}

template <class T, Op Operation, int SourceCount>
void run_arithmetic(const KernelArguments& shared_arguments, std::byte* const* operands,
                    std::int64_t count) {
  const KernelArguments arguments = shared_arguments;  // A local copy cannot alias dst.
  const std::byte* const a = operands[0];
  const std::byte* const b = operands[1];
  std::byte* const dst = operands[SourceCount];
  const auto read_second = [&](std::int64_t i) {
    return SourceCount == 2 ? read<T>(b, i) : static_cast<T>(arguments.bits);
  };
  if constexpr (Operation == Op::compare) {
    for (std::int64_t i = 0; i < count; i += 8) {
      int packed = 0;
      for (int k = 0; k < 8; ++k) packed |= (read<T>(a, i + k) == read_second(i + k) ? 1 : 0) << k;
      dst[i / 8] = static_cast<std::byte>(packed);
    }
  } else {
    using Limits = std::numeric_limits<T>;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t exact = compute_result<T>(Operation, read<T>(a, i), read_second(i));
      write(dst, i,
            static_cast<T>(arguments.saturate
                               ? std::clamp<std::int64_t>(exact, Limits::min(), Limits::max())
                               : exact));
    }
  }
}

template <class T, Op... Operations>
Kernel find_kernel(KernelSignature signature) {
  Kernel found = nullptr;
  ((found = signature.op != Operations    ? found
            : signature.source_count == 2 ? run_arithmetic<T, Operations, 2>
                                          : run_arithmetic<T, Operations, 1>),
   ...);
  return found;
}

template <class T>
Kernel get_signed_kernel(KernelSignature signature) {
  return find_kernel<T, Op::add, Op::sub, Op::mul, Op::max, Op::min, Op::add_relu, Op::sub_relu,
                     Op::relu, Op::shift_left, Op::shift_right, Op::compare>(signature);
}

template <class Word>
void run_duplicate(const KernelArguments& arguments, std::byte* const* operands,
                   std::int64_t count) {
  std::fill_n(reinterpret_cast<Word*>(operands[0]), count, arguments.bits);
}

void run_index(const KernelArguments& arguments, std::byte* const* operands, std::int64_t count) {
  const double first =
      load(arguments.to, &arguments.bits) + static_cast<double>(arguments.first_lane);
  for (std::int64_t i = 0; i < count; ++i)
    store(arguments.to, operands[0], i, first + static_cast<double>(i));
}

template <int Size>
void run_copy(const KernelArguments&, std::byte* const* operands, std::int64_t count) {
  std::memmove(operands[1], operands[0], count * Size);
}

}  // namespace

Kernel get_integer_kernel(KernelSignature signature) {
  if (signature.op >= Op::bit_not && signature.op <= Op::bit_or) {
    return find_kernel<std::uint16_t, Op::bit_not, Op::bit_and, Op::bit_or>(signature);
  }
  if (signature.from == ElementType::i16) return get_signed_kernel<std::int16_t>(signature);
  if (signature.from == ElementType::i32) return get_signed_kernel<std::int32_t>(signature);
  return signature.from == ElementType::u16
             ? find_kernel<std::uint16_t, Op::shift_left, Op::shift_right>(signature)
             : find_kernel<std::uint32_t, Op::shift_left, Op::shift_right>(signature);
}

Kernel get_move_kernel(KernelSignature signature) {
  const bool is_16_bit = get_element_bytes(signature.to) == 2;
  if (signature.op == Op::duplicate)
    return is_16_bit ? run_duplicate<std::uint16_t> : run_duplicate<std::uint32_t>;
  if (signature.op == Op::copy) return is_16_bit ? run_copy<2> : run_copy<4>;
  return run_index;
}

void saturate_halves(std::byte* data, std::int64_t count) {
  constexpr std::uint16_t kInfinity = 0x7c00;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = read<std::uint16_t>(data, i);
    const int magnitude = bits & 0x7fff;
    if (magnitude >= kInfinity)
      write<std::uint16_t>(data, i, magnitude == kInfinity ? bits - 1 : 0);
  }
}

}  // namespace tilewise::sim
