// Reductions, in the chip's order and precision.
#include "tilewise/sim/reduce.h"

#include "elements.h"
#include "lane_iterator.h"

namespace tilewise::sim::detail {
namespace {

using AscendC::ReduceOrder;
using AscendC::ReduceType;

struct PartialResult {
  bool is_active = false;
  bool is_defined = true;
  double value = 0;
  std::int64_t index = 0;
};

class Reducer {
 public:
  Reducer(Core& core, const Reduction& reduction)
      : core_(core),
        reduction_(reduction),
        type_(reduction_.dst.type),
        element_bytes_(get_element_bytes(type_)),
        order_(reduction_.type == ReduceType::SUM ? ReduceOrder::ORDER_ONLY_VALUE
                                                  : reduction_.order),
        iterator_(core, reduction_.lanes, 8 * element_bytes_) {}

  void run() {
    if (iterator_.get_lane_count() == 0) return;
    const int group_size = reduction_.scope == ReductionScope::pair ? 2
                           : reduction_.scope == ReductionScope::block
                               ? kBlockBytes / element_bytes_
                               : iterator_.get_lanes_per_repeat();
    std::vector<PartialResult> partials = read_lanes();
    for (int width = 1; width < group_size; width *= 2) reduce_pairs(partials);
    core_.add_cycles(iterator_.get_repeat_count());
    if (reduction_.scope == ReductionScope::tensor) return finish_tensor(partials);

    const int results_per_repeat = iterator_.get_lanes_per_repeat() / group_size;
    const int result_bytes = order_ == ReduceOrder::ORDER_ONLY_VALUE   ? element_bytes_
                             : order_ == ReduceOrder::ORDER_ONLY_INDEX ? 4
                                                                       : 2 * element_bytes_;
    check_range("dstRepStride", reduction_.dst_stride, 0, UINT16_MAX);
    for (std::int64_t i = 0; i < std::ssize(partials); ++i) {
      partials[i].index %= iterator_.get_lanes_per_repeat();
      const std::int64_t result_index =
          i / results_per_repeat * reduction_.dst_stride * results_per_repeat +
          i % results_per_repeat;
      write_result(partials[i], result_index * result_bytes, result_bytes,
                   std::min(results_per_repeat * result_bytes, kBlockBytes));
    }
  }

 private:
  std::vector<PartialResult> read_lanes() const {
    const Operand source =
        iterator_.make_strided_operand("source", reduction_.src, 8 * element_bytes_);
    iterator_.access_operand(source, AccessKind::read);
    std::vector<PartialResult> lanes(iterator_.get_repeat_count() *
                                     iterator_.get_lanes_per_repeat());
    iterator_.for_each_lane([&](std::int64_t lane) {
      const std::uint64_t bit = iterator_.get_bit_address(source, lane);
      lanes[lane] = {true, core_.local_memory.get_undefined_bits(bit, 8 * element_bytes_) == 0,
                     load(type_, core_.local_memory.get_pointer(bit / 8)), lane};
    });
    return lanes;
  }

  PartialResult combine_partials(const PartialResult& a, const PartialResult& b) const {
    if (!a.is_active || !b.is_active) return a.is_active ? a : b;
    PartialResult combined{true, a.is_defined && b.is_defined};
    if (reduction_.type == ReduceType::SUM) {
      const auto sum = static_cast<float>(a.value + b.value);
      combined.value = type_ == ElementType::f16 ? half(sum).ToFloat() : sum;
    } else {
      combined.value = reduction_.type == ReduceType::MAX ? compute_max(a.value, b.value)
                                                          : compute_min(a.value, b.value);
      combined.index = combined.value == a.value || std::isnan(a.value) ? a.index : b.index;
    }
    return combined;
  }

  /// Computes one level of the reduction tree.
  void reduce_pairs(std::vector<PartialResult>& partials) const {
    partials.resize(round_up(std::ssize(partials), 2));
    for (std::size_t i = 0; i < partials.size(); i += 2)
      partials[i / 2] = combine_partials(partials[i], partials[i + 1]);
    partials.resize(partials.size() / 2);
  }

  void finish_tensor(std::vector<PartialResult>& repeats) const {
    const bool is_sequential = reduction_.type == ReduceType::SUM && iterator_.is_counted();
    if (is_sequential) {
      for (std::size_t i = 1; i < repeats.size(); ++i)
        repeats[0] = combine_partials(repeats[0], repeats[i]);
    } else {
      const std::int64_t bytes = std::ssize(repeats) * element_bytes_;
      const Range work = core_.access_tensor(
          reduction_.work, "work tensor",
          reduction_.type == ReduceType::SUM ? round_up(bytes, kBlockBytes) : 2 * bytes,
          AccessKind::write);
      if (repeats.size() > 1) core_.local_memory.set_defined(work, false);
      while (repeats.size() > 1) reduce_pairs(repeats);
    }
    write_result(repeats[0], 0,
                 order_ == ReduceOrder::ORDER_ONLY_VALUE ? element_bytes_ : 2 * element_bytes_,
                 element_bytes_);
    if (is_sequential) core_.pipes.synchronize({Pipe::v, Pipe::s});  // It ends with a scalar store.
  }

  void write_result(const PartialResult& result, std::int64_t offset, int bytes,
                    int alignment) const {
    if (!result.is_active) return;
    core_.check_tensor(reduction_.dst, "destination", offset + bytes, alignment);
    const Range range = Range::from_size(reduction_.dst.address + offset, bytes);
    core_.access_local(range, AccessKind::write);
    core_.local_memory.set_defined(range, result.is_defined);
    std::byte* const destination = core_.local_memory.get_pointer(range.begin);
    if (order_ == ReduceOrder::ORDER_ONLY_INDEX)
      return write(destination, 0, static_cast<std::uint32_t>(result.index));
    const int value_index = order_ == ReduceOrder::ORDER_INDEX_VALUE ? 1 : 0;
    store(type_, destination, value_index, result.value);
    if (bytes > element_bytes_)
      std::memcpy(destination + (1 - value_index) * element_bytes_, &result.index, element_bytes_);
  }

  Core& core_;
  const Reduction& reduction_;
  const ElementType type_;
  const int element_bytes_;
  const ReduceOrder order_;
  const LaneIterator iterator_;
};

}  // namespace

void reduce(const Reduction& reduction, SourceLocation location) {
  Core& core = issue(Pipe::v, reduction.name, location);
  kFloatTypes.check_supported(reduction.dst.type);
  if (reduction.scope != ReductionScope::tensor)
    check_fits("repeatTime", reduction.lanes.repeats, 8);
  Reducer(core, reduction).run();
}

}  // namespace tilewise::sim::detail
