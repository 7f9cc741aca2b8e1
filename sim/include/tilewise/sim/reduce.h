// Sums, maxima and minima over pairs, blocks, repeats or a whole tensor.
#pragma once

#include "tilewise/sim/lanes.h"

namespace AscendC {

enum class ReduceType : std::uint8_t { SUM, MAX, MIN };
enum class ReduceOrder : std::uint8_t {
  ORDER_VALUE_INDEX,
  ORDER_INDEX_VALUE,
  ORDER_ONLY_VALUE,
  ORDER_ONLY_INDEX,
};

}  // namespace AscendC

namespace tilewise::sim::detail {

enum class ReductionScope { pair, block, repeat, tensor };

struct Reduction {
  const char* name;
  AscendC::ReduceType type;
  ReductionScope scope;
  LaneSelection lanes;
  LocalView dst;
  StridedView src;
  std::int64_t dst_stride = 1;  // In units of one repeat's results.
  AscendC::ReduceOrder order = AscendC::ReduceOrder::ORDER_ONLY_VALUE;
  LocalView work{};
};

void reduce(const Reduction& reduction, SourceLocation location);

constexpr AscendC::ReduceOrder get_reduce_order(bool with_index) {
  return with_index ? AscendC::ReduceOrder::ORDER_VALUE_INDEX
                    : AscendC::ReduceOrder::ORDER_ONLY_VALUE;
}

}  // namespace tilewise::sim::detail

namespace AscendC {

#define TILEWISE_SIM_TENSORS const LocalTensor<T>&dst, const LocalTensor<T>&src
#define TILEWISE_SIM_STRIDES \
  std::int32_t dstRepStride, std::int32_t srcBlkStride, std::int32_t srcRepStride
#define TILEWISE_SIM_MASK sim::detail::MaskArgument mask
#define TILEWISE_SIM_REDUCE(Name, type, scope, order)   \
  using namespace sim::detail;                          \
  reduce({#Name,                                        \
          type,                                         \
          ReductionScope::scope,                        \
          make_mask_lanes<IsSetMask>(mask, repeats),    \
          dst.get_view(),                               \
          {src.get_view(), srcBlkStride, srcRepStride}, \
          dstRepStride,                                 \
          order},                                       \
         location)

#define TILEWISE_SIM_OVER_TENSOR(Name, type)                                        \
  template <class T, bool IsSetMask = true>                                         \
  void Name(TILEWISE_SIM_TENSORS, const LocalTensor<T>& work, std::int32_t count,   \
            bool calIndex = false, TILEWISE_SIM_LOCATION) {                         \
    using namespace sim::detail;                                                    \
    reduce({#Name,                                                                  \
            type,                                                                   \
            ReductionScope::tensor,                                                 \
            make_count_lanes<IsSetMask>(count),                                     \
            dst.get_view(),                                                         \
            {src.get_view()},                                                       \
            1,                                                                      \
            get_reduce_order(calIndex),                                             \
            work.get_view()},                                                       \
           location);                                                               \
  }                                                                                 \
  template <class T, bool IsSetMask = true>                                         \
  void Name(TILEWISE_SIM_TENSORS, const LocalTensor<T>& work, TILEWISE_SIM_MASK,    \
            std::int32_t repeats, std::int32_t srcRepStride, bool calIndex = false, \
            TILEWISE_SIM_LOCATION) {                                                \
    using namespace sim::detail;                                                    \
    reduce({#Name,                                                                  \
            type,                                                                   \
            ReductionScope::tensor,                                                 \
            make_mask_lanes<IsSetMask>(mask, repeats),                              \
            dst.get_view(),                                                         \
            {src.get_view(), 1, srcRepStride},                                      \
            1,                                                                      \
            get_reduce_order(calIndex),                                             \
            work.get_view()},                                                       \
           location);                                                               \
  }
#define TILEWISE_SIM_OVER_REPEAT(Name, type)                                                     \
  template <class T, bool IsSetMask = true>                                                      \
  void Name(TILEWISE_SIM_TENSORS, TILEWISE_SIM_MASK, std::int32_t repeats, TILEWISE_SIM_STRIDES, \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TILEWISE_SIM_LOCATION) {         \
    TILEWISE_SIM_REDUCE(Name, type, repeat, order);                                              \
  }
#define TILEWISE_SIM_WITHIN_REPEAT(Name, type, scope)                                            \
  template <class T, bool IsSetMask = true>                                                      \
  void Name(TILEWISE_SIM_TENSORS, std::int32_t repeats, TILEWISE_SIM_MASK, TILEWISE_SIM_STRIDES, \
            TILEWISE_SIM_LOCATION) {                                                             \
    TILEWISE_SIM_REDUCE(Name, type, scope, ReduceOrder::ORDER_ONLY_VALUE);                       \
  }
#define TILEWISE_SIM_BY_TYPE(Name, scope, default_order)                                         \
  template <ReduceType Kind, class T, bool IsSetMask = true>                                     \
  void Name(TILEWISE_SIM_TENSORS, TILEWISE_SIM_MASK, std::int32_t repeats, TILEWISE_SIM_STRIDES, \
            ReduceOrder order = ReduceOrder::default_order, TILEWISE_SIM_LOCATION) {             \
    TILEWISE_SIM_REDUCE(Name, Kind, scope, order);                                               \
  }

TILEWISE_SIM_OVER_TENSOR(ReduceSum, ReduceType::SUM)
TILEWISE_SIM_OVER_TENSOR(ReduceMax, ReduceType::MAX)
TILEWISE_SIM_OVER_TENSOR(ReduceMin, ReduceType::MIN)
TILEWISE_SIM_OVER_REPEAT(WholeReduceSum, ReduceType::SUM)
TILEWISE_SIM_OVER_REPEAT(WholeReduceMax, ReduceType::MAX)
TILEWISE_SIM_OVER_REPEAT(WholeReduceMin, ReduceType::MIN)
TILEWISE_SIM_WITHIN_REPEAT(BlockReduceSum, ReduceType::SUM, block)
TILEWISE_SIM_WITHIN_REPEAT(BlockReduceMax, ReduceType::MAX, block)
TILEWISE_SIM_WITHIN_REPEAT(BlockReduceMin, ReduceType::MIN, block)
TILEWISE_SIM_WITHIN_REPEAT(PairReduceSum, ReduceType::SUM, pair)
TILEWISE_SIM_BY_TYPE(ReduceRepeat, repeat, ORDER_VALUE_INDEX)
TILEWISE_SIM_BY_TYPE(ReduceDataBlock, block, ORDER_ONLY_VALUE)
TILEWISE_SIM_BY_TYPE(ReducePairElem, pair, ORDER_ONLY_VALUE)

#undef TILEWISE_SIM_TENSORS
#undef TILEWISE_SIM_STRIDES
#undef TILEWISE_SIM_MASK
#undef TILEWISE_SIM_REDUCE
#undef TILEWISE_SIM_OVER_TENSOR
#undef TILEWISE_SIM_OVER_REPEAT
#undef TILEWISE_SIM_WITHIN_REPEAT
#undef TILEWISE_SIM_BY_TYPE

}  // namespace AscendC
