// printf, DumpTensor and assertions. None synchronizes pipes or is recorded as an access.
#include "tilewise/sim/debug.h"

#include <cstdarg>
#include <cstdio>
#include <iomanip>

#include "elements.h"
#include "scheduler.h"

namespace tilewise::sim::detail {
namespace {

void print_tagged(Core& core, std::string_view output) {
  std::string tagged;
  for (const char character : output) {
    if (!core.is_mid_line) tagged += concat("[core ", core.index, "] ");
    tagged += character;
    core.is_mid_line = character != '\n';
  }
  core.launch.scheduler.print(core, tagged);
}

template <class IsDefined>
void print_elements(Core& core, std::uint32_t tag, const std::string& description, ElementType type,
                    const std::byte* data, std::int64_t count, IsDefined is_defined) {
  if (type == ElementType::other || type == ElementType::i4)
    fail(Rule::type, "cannot print ", type);
  std::ostringstream line;
  line << "DumpTensor " << tag << ", " << count << ' ' << type << " in " << description << ':';
  line << std::setprecision(type == ElementType::f32 ? 9 : (type <= ElementType::bf16 ? 5 : 20));
  for (std::int64_t i = 0; i < count; ++i) {
    line << ' ';
    if (is_defined(i)) {
      line << load<long double>(type, data, i);
    } else {
      line << '?';
    }
  }
  print_tagged(core, line.str() + '\n');
}

}  // namespace

int print(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  char* output = nullptr;
  const int length = vasprintf(&output, format, arguments);
  va_end(arguments);
  if (length < 0) return length;
  const std::unique_ptr<char, void (*)(void*)> owner(output, std::free);
  if (current_core != nullptr) {
    print_tagged(begin_call("printf"), output);
  } else {
    std::fputs(output, stdout);  // Host code with `using namespace AscendC` calls this too.
  }
  return length;
}

void dump(const LocalView& tensor, std::uint32_t tag, std::int64_t count, SourceLocation location) {
  Core& core = begin_call("DumpTensor", location);
  const int element_bytes = tensor.bits / 8;
  core.check_tensor(tensor, "tensor", count * element_bytes, 1);
  print_elements(
      core, tag, core.buffers.describe(Range::from_size(tensor.address, count * element_bytes)),
      tensor.type, core.local_memory.get_pointer(tensor.address), count, [&](std::int64_t i) {
        return core.local_memory.is_defined(
            Range::from_size(tensor.address + i * element_bytes, element_bytes));
      });
}

void dump(const GlobalView& tensor, std::uint32_t tag, std::int64_t count,
          SourceLocation location) {
  Core& core = begin_call("DumpTensor", location);
  const Range range = Range::from_size(tensor.address, count * tensor.element_bytes);
  core.launch.memory.check_access(range, false);
  print_elements(core, tag, core.launch.memory.describe(range), tensor.type,
                 to_host_pointer(range.begin), count, [](std::int64_t) { return true; });
}

void fail_assertion(const char* description, SourceLocation location) {
  begin_call(description, location);
  fail(Rule::assertion, "stops the kernel");
}

}  // namespace tilewise::sim::detail
