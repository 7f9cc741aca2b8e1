#include "python/bindings/gpu.h"

#include <algorithm>

#include "call/checks.h"
#include "engines/cuda/engine.h"
#include "engines/cuda/nvrtc.h"

namespace tilewise::python {

void CallStreams::add_foreign(const Array& array) {
  const TensorView& lead = lead_.view();
  // The call rejects an array on another device.
  const bool is_on_same_gpu = detail::is_on_gpu(lead) && detail::is_on_gpu(array.view()) &&
                              array.view().device_id() == lead.device_id();
  if (other_stream_ != stream_ || !is_on_same_gpu) return;
  other_stream_ = array.stream();
  if (other_stream_ != stream_) {
    cuda::order_streams(function_, lead.device_id(), other_stream_, stream_);
  }
}

void CallStreams::finish() const {
  if (other_stream_ != stream_) {
    cuda::order_streams(function_, lead_.view().device_id(), stream_, other_stream_);
  }
}

std::byte* LibraryWorkspace::allocate(DType dtype, std::int64_t count) {
  const nb::gil_scoped_acquire gil;
  return hold(lead_.allocate(dtype, {count}, {1}));
}

cuda::SortedKeys LibraryWorkspace::sort(const TensorView& keys, std::int64_t /*limit*/) {
  const nb::gil_scoped_acquire gil;
  const auto allocation = std::ranges::find(allocations_, keys.data(), &Allocation::data);
  const nb::tuple sorted = Array({function_, "keys", allocation->array}).sort();
  return {hold(sorted[0]), hold(sorted[1])};
}

std::byte* LibraryWorkspace::hold(nb::handle array) {
  std::byte* const data = Array({function_, "scratch", array}).view().data();
  allocations_.push_back({nb::borrow(array), data});
  return data;
}

void register_package_directories() {
  std::vector<std::string> directories;
  const nb::object encode = nb::module_::import_("os").attr("fsencode");
  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    if (!nb::isinstance<nb::str>(entry) || nb::len(entry) == 0) continue;
    directories.emplace_back(nb::bytes(encode(entry)).c_str());
  }
  cuda::set_package_directories(std::move(directories));
}

}  // namespace tilewise::python
