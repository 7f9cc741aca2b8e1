// CuPy's arrays, streams and allocator. Like PyTorch, it is found once the program has imported it.
// Its DLPack export is not used: that has wrong negative strides, and another device type for
// managed memory.
#include <nanobind/stl/vector.h>

#include "engines/cuda/device.h"
#include "python/bindings/libraries.h"

namespace tilewise::python::cupy {
namespace {

nb::handle module() { return PyDict_GetItemString(PyImport_GetModuleDict(), "cupy"); }

using Extents = std::vector<std::int64_t>;

}  // namespace

bool owns(nb::handle object) {
  return module() && nb::hasattr(module(), "ndarray") &&
         nb::isinstance(object, module().attr("ndarray"));
}

TensorView view(const Argument& argument) {
  const nb::handle array = argument.object;
  const DType dtype = numpy::from_descriptor(argument, nb::getattr(array, "dtype"));
  const auto shape = nb::cast<Extents>(array.attr("shape"));
  const auto byte_strides = nb::cast<Extents>(array.attr("strides"));
  Extents strides(shape.size());
  numpy::convert_byte_strides(argument, dtype, shape, byte_strides, strides);
  const nb::object data = array.attr("data");
  void* const address = cuda::to_pointer(nb::cast<cuda::DeviceAddress>(data.attr("ptr")));
  return {address, dtype, shape, strides, Device::cuda, nb::cast<int>(data.attr("device_id"))};
}

Stream current_stream(int device_id) {
  const nb::object stream = module().attr("cuda").attr("get_current_stream")(device_id);
  return static_cast<Stream>(PyLong_AsVoidPtr(nb::getattr(stream, "ptr").ptr()));
}

// These two select the device by its context. Leaving a `with cupy.cuda.Device` block would create
// a context on device 0, in a thread that had none.

nb::object allocate(int device_id, DType dtype, Dims shape, Dims strides) {
  const cuda::ContextScope scope(cuda::Gpu::get(device_id));
  Extents byte_strides(strides.begin(), strides.end());
  for (std::int64_t& stride : byte_strides) stride *= size_of(dtype);
  const nb::object array = module().attr("ndarray")(to_tuple(shape), numpy::to_descriptor(dtype));
  return module().attr("ndarray")(array.attr("shape"), array.attr("dtype"), array.attr("data"),
                                  to_tuple(byte_strides));
}

nb::tuple sort(nb::handle keys, int device_id) {
  const cuda::ContextScope scope(cuda::Gpu::get(device_id));
  const nb::object positions = module().attr("argsort")(keys, nb::arg("kind") = "stable");
  return nb::make_tuple(keys.attr("take")(positions), positions);
}

}  // namespace tilewise::python::cupy
