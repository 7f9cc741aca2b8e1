// The entry points' kernel: copy in, compute and copy out, a tile at a time. Include this before an
// operator.
#pragma once

#include "kernel_operator.h"

#ifndef TILEWISE_FORMULA
#define TILEWISE_FORMULA __aicore__ inline
#endif

#include "tilewise/ascend/evaluate.h"
#include "tilewise/ascend/vector_unit.h"

namespace tilewise::ascend {

/// One queue a direction holds all the operands of a tile, so that their number costs no event ids.
template <class Op, class = EachOperand<Op>>
class Pipeline;

template <class Op, int... K>
class Pipeline<Op, std::integer_sequence<int, K...>> {
  using Bytes = AscendC::LocalTensor<std::uint8_t>;

 public:
  __aicore__ inline Pipeline(GM_ADDR const* tensors, const Plan& plan)
      : tensors_(tensors), plan_(plan), unit_(plan.formats) {}

  template <class Formula>
  __aicore__ inline void run(const Formula& formula, std::int64_t begin, std::int64_t end) {
    allocate(rehearse<Op, VectorUnit>(formula, plan_.formats, EachOperand<Op>()));
    // Instructions are only issued here. Their pipes overlap as far as the queues allow.
    for (at_ = begin; at_ < end; at_ += plan_.elements_per_tile) {
      count_ = static_cast<int>(end - at_ < plan_.elements_per_tile ? end - at_
                                                                    : plan_.elements_per_tile);
      Bytes inputs = in_.AllocTensor<std::uint8_t>();
      ((kIsRead<Op, K> ? copy_in(K, inputs) : void()), ...);
      in_.EnQue(inputs);

      inputs = in_.DeQue<std::uint8_t>();
      Bytes outputs = out_.AllocTensor<std::uint8_t>();
      ((kIsRead<Op, K> ? present(K, inputs) : void()), ...);
      ((kIsWritten<Op, K> ? unit_.place(Slots::kFirstOutput + K, outputs[out_offsets_[K]])
                          : void()),
       ...);
      unit_.set_repeats(round_up(count_, kRepeatLanes) / kRepeatLanes);
      evaluate<Op, VectorUnit>(formula, plan_.formats, EachOperand<Op>());
      in_.FreeTensor(inputs);
      out_.EnQue(outputs);

      outputs = out_.DeQue<std::uint8_t>();
      ((kIsWritten<Op, K> ? copy_out(K, outputs) : void()), ...);
      out_.FreeTensor(outputs);
    }
  }

 private:
  __aicore__ inline void allocate(const BufferRequirements& needs) {
    // Compilers evaluate arguments in different orders, so the host may have counted a tile fewer.
    while (plan_.elements_per_tile > kRepeatLanes &&
           needs.get_total_bytes(plan_) > plan_.limit_bytes)
      plan_.elements_per_tile -= kRepeatLanes;
    int in_bytes = 0;
    int out_bytes = 0;
    ((in_offsets_[K] = in_bytes, in_bytes += kIsRead<Op, K> ? tile_bytes(K) : 0), ...);
    ((out_offsets_[K] = out_bytes, out_bytes += kIsWritten<Op, K> ? tile_bytes(K) : 0), ...);
    unit_.InitBuffer(in_, static_cast<std::uint8_t>(plan_.buffer_count), in_bytes);
    unit_.InitBuffer(out_, static_cast<std::uint8_t>(plan_.buffer_count), out_bytes);
    unit_.allocate(needs, plan_.elements_per_tile);
  }

  __aicore__ inline static int round_up(int value, int multiple) {
    return (value + multiple - 1) / multiple * multiple;
  }
  __aicore__ inline int size(int operand) const { return size_of(plan_.formats[operand]); }
  __aicore__ inline int tile_bytes(int operand) const {
    return plan_.elements_per_tile * size(operand);
  }

  // Copies see every format as 16-bit words.
  __aicore__ inline AscendC::GlobalTensor<std::uint16_t> global(int operand) const {
    AscendC::GlobalTensor<std::uint16_t> words;
    words.SetGlobalBuffer(
        reinterpret_cast<__gm__ std::uint16_t*>(tensors_[operand] + at_ * size(operand)));
    return words;
  }
  __aicore__ inline AscendC::DataCopyExtParams row(int operand) const {
    return {1, static_cast<std::uint32_t>(count_ * size(operand)), 0, 0, 0};
  }

  /// A word that, repeated, is an ordinary number near 1 in every format.
  static constexpr std::uint16_t kHarmless = 0x3f80;

  __aicore__ inline void copy_in(int operand, const Bytes& inputs) const {
    const int bytes = count_ * size(operand);
    const auto padding = static_cast<std::uint8_t>((round_up(bytes, kBlockBytes) - bytes) / 2);
    AscendC::DataCopyPad(inputs[in_offsets_[operand]].template ReinterpretCast<std::uint16_t>(),
                         global(operand), row(operand),
                         AscendC::DataCopyPadExtParams<std::uint16_t>(true, 0, padding, kHarmless));
  }

  /// Pads on from the last block to the end of its repeat, and shows the tile to the formula.
  __aicore__ inline void present(int operand, const Bytes& inputs) {
    const Bytes tile = inputs[in_offsets_[operand]];
    const int filled = round_up(count_ * size(operand), kBlockBytes);
    const int rest = round_up(count_, kRepeatLanes) * size(operand) - filled;
    if (rest > 0)
      AscendC::Duplicate(tile[filled].ReinterpretCast<std::uint16_t>(), kHarmless, rest / 2);
    unit_.place(operand, tile);
  }

  __aicore__ inline void copy_out(int operand, const Bytes& outputs) const {
    AscendC::DataCopyPad(global(operand),
                         outputs[out_offsets_[operand]].template ReinterpretCast<std::uint16_t>(),
                         row(operand));
  }

  GM_ADDR const* tensors_;
  Plan plan_;
  VectorUnit unit_;
  AscendC::TQue<AscendC::TPosition::VECIN, 1> in_;
  AscendC::TQue<AscendC::TPosition::VECOUT, 1> out_;
  int in_offsets_[sizeof...(K)] = {};
  int out_offsets_[sizeof...(K)] = {};
  std::int64_t at_ = 0;  // The current tile.
  int count_ = 0;
};

template <class Op>
struct RunCore {
  GM_ADDR const* tensors;
  const Plan& plan;

  template <class Formula>
  __aicore__ inline void operator()(const Formula& formula) const {
    const std::int64_t begin = AscendC::GetBlockIdx() * plan.elements_per_core;
    const std::int64_t end =
        plan.count - begin < plan.elements_per_core ? plan.count : begin + plan.elements_per_core;
    if (begin < end) Pipeline<Op>(tensors, plan).run(formula, begin, end);
  }
};

/// The body of every entry point. `tensors` are in the order of Op::operands.
template <class Op>
__aicore__ inline void run(GM_ADDR const (&tensors)[kOperands<Op>], const Tiling<Op>& tiling) {
  with_formula<Op>(tiling.params, RunCore<Op>{tensors, tiling.plan}, 0);
}

template <class T>
__aicore__ inline T first_element(GM_ADDR tensor) {
  AscendC::GlobalTensor<T> elements;
  elements.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(tensor), 1);
  return elements.GetValue(0);
}

/// A parameter that arrives as a one-element tensor.
__aicore__ inline float read_scalar(GM_ADDR tensor, const Plan& plan) {
  if (plan.scalars == Format::float16) return static_cast<float>(first_element<half>(tensor));
  if (plan.scalars == Format::bfloat16) return AscendC::ToFloat(first_element<bfloat16_t>(tensor));
  return first_element<float>(tensor);
}

}  // namespace tilewise::ascend
