// The vectorized loop of generate_uniform.
#pragma once

#include "engines/cpu/random.h"
#include "kernels/cpu/loop-inl.h"

namespace tilewise::cpu {

template <Isa>
[[gnu::flatten]] void generate_uniform_run(std::byte* destination, const std::byte* random,
                                           std::int64_t count) {
  using namespace TILEWISE_ISA;
  const auto generate_pack = [&](std::int64_t index) {
    using Input = RandomAccess<RandomForm::uniform, false>;
    return Input::read<Floats<Precision::single>>(random, index, nullptr);
  };
  auto* const numbers = reinterpret_cast<float*>(destination);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(generate_pack(i), numbers + i, Whole{});
  if (i < count) store(generate_pack(i), numbers + i, Partial{static_cast<int>(count - i)});
}

}  // namespace tilewise::cpu
