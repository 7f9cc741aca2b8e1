// Copies, with their padding and atomic modes.
#include "elements.h"
#include "scheduler.h"

namespace tilewise::sim::detail {
namespace {

constexpr std::int64_t kMaxRows = 4095;
constexpr std::int64_t kMaxRowBytes = (1 << 21) - 1;

const char* get_call_name(const CopyDescriptor& descriptor) {
  return descriptor.unit == LengthUnit::bytes ? "DataCopyPad" : "DataCopy";
}

/// A validated copy shape, in bytes. Gaps in the unified buffer are always in blocks.
struct CopyShape {
  std::int64_t row_count;
  std::int64_t row_bytes;
  std::int64_t global_gap_unit;

  CopyShape(const CopyDescriptor& descriptor, const LocalView& tensor)
      : row_count(descriptor.row_count),
        row_bytes(descriptor.row_length),
        global_gap_unit(descriptor.unit == LengthUnit::bytes ? 1 : kBlockBytes) {
    check_fits("blockCount", row_count, 16);
    check_range("blockCount", row_count, 0, kMaxRows);
    check_fits("blockLen", row_bytes, descriptor.field_bits);
    if (row_count > 1) {
      check_fits("srcStride", descriptor.source_gap, descriptor.field_bits);
      check_fits("dstStride", descriptor.destination_gap, descriptor.field_bits);
    }
    if (descriptor.unit == LengthUnit::blocks) row_bytes *= kBlockBytes;
    if (descriptor.unit == LengthUnit::elements) {
      row_bytes = row_bytes * tensor.bits / 8;
      if (row_bytes % kBlockBytes != 0) {
        fail(Rule::alignment, "is given ", descriptor.row_length, " elements, or ", row_bytes,
             " bytes, which a device rounds down to a multiple of ", kBlockBytes,
             ". Use DataCopyPad");
      }
    }
    if (descriptor.unit == LengthUnit::bytes) {
      check_range("blockLen", row_bytes, 0, kMaxRowBytes);
      if (row_bytes * 8 % tensor.bits != 0) {
        fail(Rule::alignment, "is given blockLen = ", row_bytes,
             " bytes, which is not a multiple of the element size, ", tensor.bits / 8);
      }
    }
  }

  bool empty() const { return row_count == 0 || row_bytes == 0; }
  std::int64_t get_extent(std::int64_t last_row_bytes, std::int64_t pitch) const {
    return (row_count - 1) * pitch + last_row_bytes;
  }
};

/// DataCopy requires element alignment, relative to the allocation's start, which a device aligns.
void check_global_operand(const Core& core, const GlobalView& tensor,
                          const CopyDescriptor& descriptor, std::int64_t extent, bool is_write) {
  const Range region =
      core.launch.memory.check_access(Range::from_size(tensor.address, extent), is_write);
  if (descriptor.unit != LengthUnit::bytes &&
      (tensor.address - region.begin) % tensor.element_bytes != 0 &&
      tensor.type != ElementType::other) {
    fail(Rule::alignment, "needs global memory on a ", tensor.element_bytes,
         "-byte boundary, but starts at ",
         core.launch.memory.describe(Range::from_size(tensor.address, 1)));
  }
}

void add_copy_cycles(Core& core, std::int64_t bytes) {
  core.add_cycles(std::llround(std::ceil(bytes / core.launch.options.copy_bytes_per_cycle)));
}

void write_padding(Core& core, Range range, std::optional<std::uint64_t> value, int element_bytes) {
  core.local_memory.set_defined(range, value.has_value());
  for (std::uint64_t address = range.begin; value && address < range.end;
       address += element_bytes) {
    std::memcpy(core.local_memory.get_pointer(address), &*value, element_bytes);
  }
}

void apply_atomic(const ModeRegisters& modes, std::byte* dst, const std::byte* src,
                  std::int64_t bytes) {
  const ElementType type = modes.atomic_type;
  for (std::int64_t i = 0; i < bytes / get_element_bytes(type); ++i) {
    const double a = load(type, dst, i);
    const double b = load(type, src, i);
    store(type, dst, i,
          modes.atomic == AtomicOp::sum   ? a + b
          : modes.atomic == AtomicOp::max ? compute_max(a, b)
                                          : compute_min(a, b));
  }
}

}  // namespace

void copy(const LocalView& dst, const GlobalView& src, const CopyDescriptor& descriptor,
          SourceLocation location, const Padding& padding) {
  Core& core = issue(Pipe::mte2, get_call_name(descriptor), location);
  const CopyShape shape(descriptor, dst);
  const int element_bytes = std::min(src.element_bytes, 8);
  check_range("leftPadding", padding.left, 0, kBlockBytes / element_bytes);
  check_range("rightPadding", padding.right, 0, kBlockBytes / element_bytes);
  if (element_bytes == 8 && padding.is_set && padding.value != 0) {
    fail(Rule::parameter, "can pad 8-byte elements only with 0");
  }
  if (shape.empty()) return;

  const std::int64_t left_bytes = padding.left * element_bytes;
  const std::int64_t padded_bytes =
      round_up(left_bytes + shape.row_bytes + padding.right * element_bytes, kBlockBytes);
  const std::int64_t local_pitch = padded_bytes + descriptor.destination_gap * kBlockBytes;
  const std::int64_t global_pitch = shape.row_bytes + descriptor.source_gap * shape.global_gap_unit;
  core.check_tensor(dst, "destination", shape.get_extent(padded_bytes, local_pitch));
  check_global_operand(core, src, descriptor, shape.get_extent(shape.row_bytes, global_pitch),
                       false);

  for (std::int64_t row_index = 0; row_index < shape.row_count; ++row_index) {
    const Range row = Range::from_size(dst.address + row_index * local_pitch, padded_bytes);
    const Range data = Range::from_size(row.begin + left_bytes, shape.row_bytes);
    core.access_local(row, AccessKind::write);
    const std::byte* source = core.access_global(
        Range::from_size(src.address + row_index * global_pitch, shape.row_bytes),
        AccessKind::read);
    std::memcpy(core.local_memory.get_pointer(data.begin), source, shape.row_bytes);
    core.local_memory.set_defined(data, true);
    if (padded_bytes == shape.row_bytes) continue;

    std::optional value = padding.is_set ? padding.value : core.modes.pad_value;
    if (padding.left == 0 && padding.right == 0)
      value = read<std::uint64_t>(core.local_memory.get_pointer(data.begin));
    write_padding(core, {row.begin, data.begin}, value, element_bytes);
    write_padding(core, {data.end, row.end}, value, element_bytes);
  }
  core.cost_counter.cost.bytes_in += shape.row_count * shape.row_bytes;
  add_copy_cycles(core, shape.row_count * padded_bytes);
}

void copy(const GlobalView& dst, const LocalView& src, const CopyDescriptor& descriptor,
          SourceLocation location) {
  Core& core = issue(Pipe::mte3, get_call_name(descriptor), location);
  const CopyShape shape(descriptor, src);
  if (shape.empty()) return;

  const std::int64_t padded_bytes = round_up(shape.row_bytes, kBlockBytes);
  const std::int64_t local_pitch = padded_bytes + descriptor.source_gap * kBlockBytes;
  const std::int64_t global_pitch =
      shape.row_bytes + descriptor.destination_gap * shape.global_gap_unit;
  core.check_tensor(src, "source", shape.get_extent(padded_bytes, local_pitch));
  check_global_operand(core, dst, descriptor, shape.get_extent(shape.row_bytes, global_pitch),
                       true);
  const bool is_atomic = core.modes.atomic != AtomicOp::none;
  if (is_atomic) core.launch.scheduler.wait_for_lower_cores(core);

  for (std::int64_t row_index = 0; row_index < shape.row_count; ++row_index) {
    const Range row = Range::from_size(src.address + row_index * local_pitch, shape.row_bytes);
    core.access_local(row, AccessKind::read);
    core.check_defined(row, "stores");
    std::byte* const destination = core.access_global(
        Range::from_size(dst.address + row_index * global_pitch, shape.row_bytes),
        is_atomic ? AccessKind::atomic : AccessKind::write);
    if (is_atomic) {
      apply_atomic(core.modes, destination, core.local_memory.get_pointer(row.begin),
                   shape.row_bytes);
    } else {
      std::memcpy(destination, core.local_memory.get_pointer(row.begin), shape.row_bytes);
    }
  }
  core.cost_counter.cost.bytes_out += shape.row_count * shape.row_bytes;
  add_copy_cycles(core, shape.row_count * padded_bytes);
}

void copy(const LocalView& dst, const LocalView& src, const CopyDescriptor& descriptor,
          SourceLocation location) {
  Core& core = issue(Pipe::v, get_call_name(descriptor), location);
  const CopyShape shape(descriptor, dst);
  if (shape.empty()) return;

  const std::int64_t src_pitch = shape.row_bytes + descriptor.source_gap * kBlockBytes;
  const std::int64_t dst_pitch = shape.row_bytes + descriptor.destination_gap * kBlockBytes;
  core.check_tensor(src, "source", shape.get_extent(shape.row_bytes, src_pitch));
  core.check_tensor(dst, "destination", shape.get_extent(shape.row_bytes, dst_pitch));
  for (std::int64_t row_index = 0; row_index < shape.row_count; ++row_index) {
    const Range source = Range::from_size(src.address + row_index * src_pitch, shape.row_bytes);
    const Range destination =
        Range::from_size(dst.address + row_index * dst_pitch, shape.row_bytes);
    core.access_local(source, AccessKind::read);
    core.access_local(destination, AccessKind::write);
    core.local_memory.move_bytes(destination.begin, source.begin, shape.row_bytes);
  }
  core.add_cycles(shape.row_count * ceil_div(shape.row_bytes, kRepeatBytes));
}

void fill(const GlobalView& dst, std::uint64_t count, std::uint64_t value,
          SourceLocation location) {
  Core& core = issue(Pipe::mte3, "Fill", location);
  ElementTypeSet{ElementType::f16, ElementType::f32, ElementType::i16,
                 ElementType::u16, ElementType::i32, ElementType::u32}
      .check_supported(dst.type);
  if (core.buffers.get_allocated_bytes() > 0) {
    fail(Rule::queue, "uses the whole unified buffer, so it must be called before InitBuffer");
  }
  if (count == 0) return;
  const Range range =
      Range::from_size(dst.address, std::min<std::uint64_t>(count, 1ULL << 60) * dst.element_bytes);
  std::byte* const destination = core.access_global(range, AccessKind::write);
  for (std::uint64_t offset = 0; offset < range.size(); offset += dst.element_bytes) {
    std::memcpy(destination + offset, &value, dst.element_bytes);
  }
  core.cost_counter.cost.bytes_out += range.size();
  add_copy_cycles(core, range.size());
}

void set_atomic(AtomicOp op, ElementType type, SourceLocation location) {
  constexpr const char* kNames[] = {"", "SetAtomicAdd", "SetAtomicMax", "SetAtomicMin"};
  Core& core = begin_call(kNames[static_cast<int>(op)], location);
  ElementTypeSet{ElementType::i8,  ElementType::i16,  ElementType::i32,
                 ElementType::f16, ElementType::bf16, ElementType::f32}
      .check_supported(type);
  core.modes.atomic = op;
  core.modes.atomic_type = type;
  core.modes.atomic_mode_call = core.call;
}

void set_pad_value(std::uint64_t value) { begin_call("SetPadValue").modes.pad_value = value; }

}  // namespace tilewise::sim::detail

void AscendC::SetAtomicNone() {
  sim::begin_call("SetAtomicNone").modes.atomic = sim::detail::AtomicOp::none;
}
