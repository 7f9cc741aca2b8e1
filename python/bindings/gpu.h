// What a call on CUDA arrays needs from their libraries.
#pragma once

#include <vector>

#include "engines/cuda/workspace.h"
#include "python/bindings/array.h"

namespace tilewise::python {

/// A call runs on the current stream of its first array's library. With arrays of another library
/// too, it is ordered as if it were also on that library's stream.
class CallStreams {
 public:
  CallStreams(const char* function, const Array& lead)
      : function_(function), lead_(lead), stream_(lead.stream()) {}

  Stream get_stream() const { return stream_; }

  /// Before the call, for each of its arrays.
  void add(const Array& array) {
    if (!array.has_library_of(lead_)) add_foreign(array);
  }

  /// After the call.
  void finish() const;

 private:
  void add_foreign(const Array& array);

  const char* function_;
  const Array& lead_;
  Stream stream_;
  Stream other_stream_ = stream_;  // Only two libraries have CUDA arrays.
};

/// The allocator and the sort of `lead`'s library. The engine may call it without the GIL.
class LibraryWorkspace final : public cuda::Workspace {
 public:
  LibraryWorkspace(const char* function, const Array& lead) : function_(function), lead_(lead) {}

  std::byte* allocate(DType dtype, std::int64_t count) override;
  cuda::SortedKeys sort(const TensorView& keys, std::int64_t limit) override;

 private:
  std::byte* hold(nb::handle array);

  struct Allocation {
    nb::object array;
    std::byte* data;
  };

  const char* function_;
  const Array& lead_;
  std::vector<Allocation> allocations_;
};

/// Lets the engine find NVRTC in the wheels on sys.path. It opens nothing.
void register_package_directories();

}  // namespace tilewise::python
