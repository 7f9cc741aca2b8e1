// Executes elementwise instructions: validation, definedness propagation and arithmetic.
#include "elements.h"
#include "kernels.h"
#include "overlap.h"

namespace tilewise::sim::detail {
namespace {

using AscendC::SELMODE;

struct OpTraits {
  ElementTypeSet types;
  int throughput_16_bit = 128;  // Documented peak, in elements per cycle.
  int throughput_32_bit = 64;
};

constexpr OpTraits get_op_traits(Op op) {
  switch (op) {  // clang-format off
    case Op::add: case Op::sub: case Op::mul: case Op::max: case Op::min: case Op::index:
      return {kArithmeticTypes};
    case Op::div: case Op::exp: case Op::ln: case Op::sqrt:
      return {kFloatTypes, 32, 32};
    case Op::mul_add_dst: return {kFloatTypes, 64, 32};
    case Op::add_relu: case Op::sub_relu:
      return {{ElementType::f16, ElementType::f32, ElementType::i16}};
    case Op::relu: case Op::compare:
      return {{ElementType::f16, ElementType::f32, ElementType::i32}};
    case Op::bit_not: case Op::bit_and: case Op::bit_or:
      return {{ElementType::i16, ElementType::u16}};
    case Op::shift_left: case Op::shift_right:
      return {{ElementType::i16, ElementType::u16, ElementType::i32, ElementType::u32}};
    case Op::duplicate: case Op::copy: return {kCopyableTypes};
    default: return {kFloatTypes};
  }  // clang-format on
}

bool is_bitwise(Op op) { return (op >= Op::bit_not && op <= Op::bit_or) || op == Op::copy; }

Kernel dispatch_float_kernel(KernelSignature signature) {
#ifdef __x86_64__
  const Isa isa = instruction_set();
  if (isa == Isa::avx512) return float_kernel<Isa::avx512>(signature);
  if (isa == Isa::avx2) return float_kernel<Isa::avx2>(signature);
#endif
  return float_kernel<Isa::baseline>(signature);
}

class InstructionExecutor {
 public:
  InstructionExecutor(Core& core, const Instruction& instruction)
      : core_(core),
        instruction_(instruction),
        op_(instruction_.op),
        source_(instruction_.tensors[instruction_.source_count > 0 ? 1 : 0].tensor),
        destination_(instruction_.tensors[0].tensor) {
    // In count form, these two take wider integers but still count 16-bit units.
    if ((op_ == Op::bit_and || op_ == Op::bit_or) &&
        instruction_.lanes.form == LaneSelection::CallForm::count &&
        (destination_.type == ElementType::i32 || destination_.type == ElementType::u32)) {
      source_.type = destination_.type = ElementType::u16;
      source_.bits = destination_.bits = 16;
    }
    if (op_ == Op::compare) destination_.bits = 1;
  }

  void run() {
    const Kernel kernel = select_kernel();
    const int widest_bits = std::max(source_.bits, destination_.bits);
    if (instruction_.lanes.form != LaneSelection::CallForm::count)
      check_fits("repeatTime", instruction_.lanes.repeats, 8);
    LaneIterator iterator(core_, instruction_.lanes, widest_bits);
    if (op_ == Op::compare) check_whole_repeats(iterator);
    if (iterator.get_lane_count() == 0) return;
    build_operands(iterator);
    const std::array<std::byte*, 4> bases = access_operands(iterator);

    KernelArguments arguments = make_kernel_arguments();
    const bool saturates = arguments.saturate && destination_.type == ElementType::f16 &&
                           (op_ <= Op::mul_add_relu || op_ == Op::cast);
    iterator.for_each_run(get_operands(), [&](std::int64_t lane, std::int64_t count) {
      propagate_definedness(iterator, lane, count);
      std::array<std::byte*, 4> data{};
      arguments.first_lane = lane;
      for (int k = 0; k < operand_count_; ++k) {
        const std::uint64_t bit = iterator.get_bit_address(operands_[k], lane);
        data[k] = bases[k] + bit / 8;
        if (operands_[k].bits < 8) arguments.bit_offset = static_cast<int>(bit % 8);
      }
      kernel(arguments, data.data(), count);
      if (saturates) saturate_halves(data[operand_count_ - 1], count);
    });
    core_.add_cycles(iterator.get_repeat_count() * iterator.get_lanes_per_repeat() /
                     get_throughput(widest_bits));
  }

 private:
  std::span<const Operand> get_operands() const {
    return std::span(operands_).first(operand_count_);
  }
  std::span<const Operand> get_sources() const {
    return std::span(operands_).first(operand_count_ - 1);
  }
  const Operand& get_destination() const { return operands_[operand_count_ - 1]; }

  int get_throughput(int widest_bits) const {
    if (op_ == Op::cast) return 8 * kRepeatBytes / widest_bits;
    const OpTraits traits = op_ == Op::mul_add_dst && instruction_.source_count == 1
                                ? OpTraits{kFloatTypes}
                                : get_op_traits(op_);
    return widest_bits == 16 ? traits.throughput_16_bit : traits.throughput_32_bit;
  }

  Kernel select_kernel() const {
    const KernelSignature signature{op_, instruction_.source_count, source_.type,
                                    destination_.type};
    if (op_ == Op::cast) {
      const Kernel generic_kernel =
          get_cast_kernel(signature, static_cast<AscendC::RoundMode>(instruction_.extras.mode));
      if (source_.type == ElementType::i32 && destination_.type == ElementType::f16 &&
          !core_.modes.deq_scale) {
        fail(Rule::parameter,
             "from int32_t to half multiplies by a scale that SetDeqScale has not set");
      }
      return generic_kernel != nullptr ? generic_kernel : dispatch_float_kernel(signature);
    }
    get_op_traits(op_).types.check_supported(source_.type);
    if (op_ == Op::compare) check_compare();
    if (op_ == Op::select) check_select();
    if (op_ == Op::mul_add_dst && source_.type != destination_.type &&
        destination_.type != ElementType::f32) {
      fail(Rule::type, "does not take ", source_.type, " into ", destination_.type);
    }
    if (op_ == Op::shift_left || op_ == Op::shift_right) {
      check_range("the shift", load<std::int64_t>(source_.type, &instruction_.extras.scalar), 0,
                  source_.bits);
    }
    if (op_ >= Op::duplicate && op_ <= Op::copy) return get_move_kernel(signature);
    return kFloatTypes.contains(source_.type) ? dispatch_float_kernel(signature)
                                              : get_integer_kernel(signature);
  }

  void check_compare() const {
    using AscendC::CMPMODE;
    check_range("the CMPMODE", instruction_.extras.mode, 0, to_underlying(CMPMODE::NE));
    if (destination_.type != ElementType::u8 &&
        (destination_.type != ElementType::i8 || instruction_.source_count == 1)) {
      fail(Rule::type, "requires a uint8_t destination, not ", destination_.type);
    }
    if (source_.type == ElementType::i32 &&
        instruction_.extras.mode != to_underlying(CMPMODE::EQ)) {
      fail(Rule::type, "takes int32_t only with CMPMODE::EQ on the A2");
    }
  }

  void check_select() const {
    const ElementType selector = instruction_.extras.selector.type;
    if (!ElementTypeSet{ElementType::u8, ElementType::u16, ElementType::u32, ElementType::u64}
             .contains(selector)) {
      fail(Rule::type, "needs an unsigned integer selector, not ", selector);
    }
    if ((instruction_.extras.mode == to_underlying(SELMODE::VSEL_TENSOR_SCALAR_MODE)) !=
        (instruction_.source_count == 1)) {
      fail(Rule::parameter,
           "takes a scalar in VSEL_TENSOR_SCALAR_MODE, and a tensor in the others");
    }
    const std::int64_t scratch_start = core_.launch.options.chip.scratch_start;
    if (instruction_.extras.mode != to_underlying(SELMODE::VSEL_CMPMASK_SPR) &&
        core_.buffers.get_allocated_bytes() > scratch_start) {
      fail(Rule::budget, "needs the scratch area from byte ", scratch_start,
           " of the unified buffer, but InitBuffer has allocated ",
           core_.buffers.get_allocated_bytes());
    }
  }

  void check_whole_repeats(LaneIterator& iterator) const {
    iterator.ignore_mask();
    if (iterator.get_lane_count() % iterator.get_lanes_per_repeat() != 0) {
      fail(Rule::alignment, "is given ", iterator.get_lane_count(), " elements, or ",
           iterator.get_lane_count() * source_.bits / 8,
           " bytes, which a device rounds down to a multiple of ", kRepeatBytes);
    }
  }

  void build_operands(const LaneIterator& iterator) {
    for (int k = 1; k <= instruction_.source_count; ++k) {
      const char* const role =
          instruction_.source_count == 1 ? "source" : (k == 1 ? "first source" : "second source");
      operands_[operand_count_++] =
          iterator.make_strided_operand(role, instruction_.tensors[k], source_.bits);
    }
    if (op_ == Op::select) {
      const bool advances = instruction_.extras.mode != to_underlying(SELMODE::VSEL_CMPMASK_SPR);
      operands_[operand_count_++] =
          iterator.make_packed_operand("selector", instruction_.extras.selector, 1, advances);
    }
    operands_[operand_count_++] =
        op_ == Op::compare ? iterator.make_packed_operand("destination", destination_, 1)
                           : iterator.make_strided_operand("destination", instruction_.tensors[0],
                                                           destination_.bits);
    if (get_destination().block_bits == 0) {
      iterator.for_each_lane([&](std::int64_t lane) {
        if (lane % iterator.get_lanes_per_repeat() * destination_.bits >= 8 * kBlockBytes) {
          fail(Rule::parameter, "has a destination block stride of 0, which is undefined");
        }
      });
    }
  }

  /// Returns each operand's base pointer, which corresponds to address 0.
  std::array<std::byte*, 4> access_operands(const LaneIterator& iterator) {
    std::array<Range, 4> extents{};
    for (int k = 0; k < operand_count_; ++k)
      extents[k] = iterator.access_operand(
          operands_[k], k + 1 < operand_count_ ? AccessKind::read : AccessKind::write);
    std::array<std::byte*, 4> bases{};
    bases.fill(core_.local_memory.get_pointer(0));
    for (int k = 0; k + 1 < operand_count_; ++k) {
      std::vector<std::byte>& snapshot = snapshots_[k];
      if (extents[k].overlaps(extents[operand_count_ - 1])) {
        if (!check_overlap(core_, iterator, instruction_, get_destination(), operands_[k], k == 1))
          continue;
        snapshot.assign(bases[k], bases[k] + extents[k].end + LocalMemory::kPaddingBytes);
        bases[k] = snapshot.data();
      } else if (!operands_[k].is_dense && operands_[k].bits >= 8 && iterator.has_full_mask() &&
                 core_.local_memory.is_defined(extents[k])) {
        make_dense_copy(iterator, operands_[k], snapshot);
        bases[k] = snapshot.data();
      }
    }
    return bases;
  }

  /// Replaces a strided source with a dense copy, since one long run is much faster than many short
  /// ones.
  void make_dense_copy(const LaneIterator& iterator, Operand& source,
                       std::vector<std::byte>& snapshot) const {
    const std::int64_t element_bytes = source.bits / 8;
    const std::int64_t repeat_bytes = iterator.get_lanes_per_repeat() * element_bytes;
    snapshot.resize(iterator.get_repeat_count() * repeat_bytes + LocalMemory::kPaddingBytes);
    for (std::int64_t offset = 0; offset < iterator.get_lane_count() * element_bytes;
         offset += kBlockBytes) {
      if (source.repeat_bits == 0 && offset >= repeat_bytes) {
        std::memcpy(&snapshot[offset], &snapshot[offset - repeat_bytes], kBlockBytes);
      } else {
        std::memcpy(&snapshot[offset],
                    core_.local_memory.get_pointer(
                        iterator.get_bit_address(source, offset / element_bytes) / 8),
                    kBlockBytes);
      }
    }
    source = iterator.make_packed_operand(source.role, {}, static_cast<int>(source.bits));
    source.is_copy = true;
  }

  KernelArguments make_kernel_arguments() const {
    const std::uint64_t& bits = instruction_.extras.scalar;
    float value =
        source_.type == ElementType::f16 ? read<half>(&bits).ToFloat() : read<float>(&bits);
    if (op_ == Op::cast) value = core_.modes.deq_scale.value_or(1);
    return {value,
            bits,
            instruction_.extras.mode,
            core_.modes.saturate,
            source_.type,
            destination_.type};
  }

  /// Computing on undefined lanes is not an error; it makes the result undefined.
  void propagate_definedness(const LaneIterator& iterator, std::int64_t lane,
                             std::int64_t count) const {
    LocalMemory& memory = core_.local_memory;
    const auto is_defined = [&](const Operand& operand) {
      return operand.is_copy || memory.is_defined(iterator.get_byte_range(operand, lane, count));
    };
    const bool whole_bytes = (lane * destination_.bits | count * destination_.bits) % 8 == 0;
    if (whole_bytes &&
        std::ranges::all_of(reads_destination(op_) ? get_operands() : get_sources(), is_defined)) {
      return memory.set_defined(iterator.get_byte_range(get_destination(), lane, count), true);
    }
    constexpr std::int64_t kMaxChunkLanes = 64;
    if (count > kMaxChunkLanes) {
      const std::int64_t first = round_up(count / 2, kMaxChunkLanes);
      propagate_definedness(iterator, lane, first);
      return propagate_definedness(iterator, lane + first, count - first);
    }
    for (std::int64_t i = lane; i < lane + count; ++i) {
      memory.set_undefined_bits(iterator.get_bit_address(get_destination(), i), destination_.bits,
                                get_undefined_result_bits(iterator, i));
    }
  }

  std::uint64_t get_undefined_result_bits(const LaneIterator& iterator, std::int64_t lane) const {
    const auto get_undefined_mask = [&](const Operand& operand) {
      return operand.is_copy
                 ? 0
                 : core_.local_memory.get_undefined_bits(iterator.get_bit_address(operand, lane),
                                                         static_cast<int>(operand.bits));
    };
    if (op_ == Op::select) {
      const Operand& selector = operands_[instruction_.source_count];
      if (get_undefined_mask(selector) != 0) return ~0ULL;
      const std::uint64_t bit = iterator.get_bit_address(selector, lane);
      if ((read<std::uint8_t>(core_.local_memory.get_pointer(bit / 8)) >> bit % 8 & 1) != 0)
        return get_undefined_mask(operands_[0]);
      return instruction_.source_count == 2 ? get_undefined_mask(operands_[1]) : 0;
    }
    std::uint64_t bits = 0;
    for (const Operand& operand : reads_destination(op_) ? get_operands() : get_sources())
      bits |= get_undefined_mask(operand);
    return is_bitwise(op_) || bits == 0 ? bits : ~0ULL;
  }

  Core& core_;
  const Instruction& instruction_;
  const Op op_;
  LocalView source_;  // Only the type and width of these two are used.
  LocalView destination_;
  std::array<Operand, 4> operands_;  // In the order that kernels take them.
  int operand_count_ = 0;
  std::array<std::vector<std::byte>, 3> snapshots_;
};

}  // namespace

void execute(const Instruction& instruction, SourceLocation location) {
  InstructionExecutor(issue(Pipe::v, instruction.name, location), instruction).run();
}

}  // namespace tilewise::sim::detail

void AscendC::SetDeqScale(half scale) { sim::begin_call("SetDeqScale").modes.deq_scale = scale; }

void AscendC::SetSaturationFlag(bool saturate) {
  sim::begin_call("SetSaturationFlag").modes.saturate = saturate;
}
