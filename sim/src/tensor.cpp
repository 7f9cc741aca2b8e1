// Views, and scalar access.
#include "core.h"

namespace tilewise::sim::detail {
namespace {

const char* get_call_name(ScalarAccess access) {
  if (access == ScalarAccess::reference) return "operator()";
  return access == ScalarAccess::get ? "GetValue" : "SetValue";
}

void check_index(const Core& core, const LocalView& tensor, std::int64_t index) {
  if (index < 0 || index >= tensor.size()) {
    fail(Rule::bounds, "is given index ", index, " in a tensor of ", tensor.size(),
         " elements: ", core.buffers.describe(Range::from_size(tensor.address, tensor.bytes)));
  }
}

}  // namespace

LocalView make_fixed_address_view(LocalView view, TPosition position, std::int64_t address,
                                  std::int64_t count, SourceLocation location) {
  Core& core = begin_call("LocalTensor", location);
  if (position < TPosition::VECIN)
    fail(Rule::type, "is supported only at VECIN, VECOUT and VECCALC");
  const std::int64_t end = address + ceil_div(count * view.bits, 8);
  const Chip& chip = core.launch.options.chip;
  if (end > chip.buffer_bytes) {
    fail(Rule::budget, "ends at byte ", end, ", but the unified buffer of the ", chip.name, " has ",
         chip.buffer_bytes);
  }
  view.address = static_cast<std::int32_t>(address);
  view.bytes = static_cast<std::int32_t>(end - address);
  view.buffer = LocalView::kFixedAddress;
  core.check_tensor(view, "address", 0);
  core.cost_counter.cost.peak_buffer_bytes =
      std::max(core.cost_counter.cost.peak_buffer_bytes, end);
  return view;
}

LocalView make_offset_view(const LocalView& tensor, std::int64_t offset, SourceLocation location) {
  const Core& core = begin_call("operator[]", location);
  if (!tensor.is_set()) core.buffers.check_usable(tensor, "tensor");
  check_index(core, tensor, offset);
  if (offset * tensor.bits % 8 != 0)
    fail(Rule::alignment, "is given the odd index ", offset, " of int4b_t");
  LocalView view = tensor;
  view.address += static_cast<std::int32_t>(offset * tensor.bits / 8);
  view.bytes -= view.address - tensor.address;
  return view;
}

LocalView make_resized_view(const LocalView& tensor, std::int64_t count, SourceLocation location) {
  const Core& core = begin_call("SetSize", location);
  core.buffers.check_usable(tensor, "tensor");
  const Buffer* const buffer = core.buffers.find(tensor.buffer);
  const std::int64_t end =
      buffer != nullptr ? buffer->range.end : core.launch.options.chip.buffer_bytes;
  LocalView view = tensor;
  view.bytes = static_cast<std::int32_t>(end - tensor.address);
  core.check_tensor(view, "buffer", ceil_div(count * tensor.bits, 8), 1);
  view.bytes = static_cast<std::int32_t>(ceil_div(count * tensor.bits, 8));
  return view;
}

TPosition get_position(const LocalView& tensor, SourceLocation location) {
  const Core& core = begin_call("GetPosition", location);
  core.buffers.check_usable(tensor, "tensor");
  const Buffer* const buffer = core.buffers.find(tensor.buffer);
  return buffer != nullptr ? buffer->position : TPosition::VECCALC;
}

void* get_raw_pointer(const LocalView& tensor, SourceLocation location) {
  Core& core = begin_call("GetPhyAddr", location);
  core.buffers.check_usable(tensor, "tensor");
  core.local_memory.set_defined(Range::from_size(tensor.address, tensor.bytes),
                                true);  // Raw pointer writes are not tracked.
  return core.local_memory.get_pointer(tensor.address);
}

void* access_local_element(const LocalView& tensor, std::int64_t index, ScalarAccess access,
                           SourceLocation location) {
  Core& core = issue(Pipe::s, get_call_name(access), location);
  const int element_bytes = tensor.bits / 8;
  core.check_tensor(tensor, "tensor", 0, std::min(element_bytes & -element_bytes, 8));
  check_index(core, tensor, index);
  const Range range = Range::from_size(tensor.address + index * element_bytes, element_bytes);
  // A reference may be read or written, so use the kind that cannot cause a false positive.
  const bool is_write = access == ScalarAccess::set ||
                        (access == ScalarAccess::reference && core.launch.options.auto_sync);
  core.access_local(range, is_write ? AccessKind::write : AccessKind::read);
  if (access == ScalarAccess::get) {
    core.check_defined(range, "reads");
  } else {
    core.local_memory.set_defined(range, true);
  }
  return core.local_memory.get_pointer(range.begin);
}

void* access_global_element(const GlobalView& element, ScalarAccess access,
                            SourceLocation location) {
  Core& core = begin_call(get_call_name(access), location);
  const Range range = Range::from_size(element.address, element.element_bytes);
  if (access == ScalarAccess::reference) {
    core.track_reference(range);
    return to_host_pointer(range.begin);
  }
  core.resolve_references();
  core.issue(Pipe::s);
  return core.access_global(range,
                            access == ScalarAccess::set ? AccessKind::write : AccessKind::read);
}

void flush_cache(const GlobalView& tensor, bool all_lines, SourceLocation location) {
  Core& core = begin_call("DataCacheCleanAndInvalid", location);
  core.resolve_references();
  core.issue(Pipe::s);
  if (all_lines) return core.cache.flush_all();
  core.cache.flush(tensor.address);
}

}  // namespace tilewise::sim::detail
