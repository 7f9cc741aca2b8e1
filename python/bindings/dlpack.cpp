// Any other array, through __dlpack__.
#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include "python/bindings/libraries.h"

namespace tilewise::python::dlpack {
namespace {

nb::object export_capsule(const Argument& argument) {
  const nb::object method = nb::getattr(argument.object, "__dlpack__", nb::none());
  if (method.is_none()) {
    argument.throw_error<TypeError>(
        " is of type ", argument.type_name(),
        " but must be a NumPy array, a PyTorch tensor or a DLPack array");
  }
  try {
    return method(nb::arg("max_version") =
                      nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error& error) {
    // The protocol's way of telling a library that predates version 1.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method();
}

template <class Framework>
nb::object as_array(Tensor&& result) {
  const TensorView view = result.view();
  std::array<std::size_t, kMaxRank> shape{};
  std::copy(view.shape().begin(), view.shape().end(), shape.begin());
  return nb::cast(nb::ndarray<Framework>(
      view.data(), view.rank(), shape.data(), make_owner(std::move(result)), view.strides().data(),
      to_dlpack<nb::dlpack::dtype>(view.dtype()), nb::device::cpu::value));
}

// The capsule is never marked as used, so its own destructor ends the export.
TensorView view_capsule(const Argument& argument, const nb::object& capsule) {
  constexpr const char* kVersioned = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kVersioned) != 0) {
    const auto* const exported =
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), kVersioned));
    if (exported->version.major != DLPACK_MAJOR_VERSION) {
      argument.throw_error<TypeError>(" was exported with DLPack major version ",
                                      exported->version.major, " but must have version 1");
    }
    DLManagedTensorVersioned managed = *exported;
    // A write to a copy would be lost.
    if ((managed.flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0) {
      managed.flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
    }
    return managed;
  }
  auto* const old = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (old == nullptr) throw nb::python_error();
  // An old export cannot say that it is immutable, and those of JAX and TensorFlow are.
  return DLManagedTensorVersioned{
      {}, nullptr, nullptr, DLPACK_FLAG_BITMASK_READ_ONLY, old->dl_tensor};
}

}  // namespace

TensorView view(const Argument& argument, nb::object& capsule) {
  capsule = export_capsule(argument);
  const TensorView exported = view_capsule(argument, capsule);
  if (exported.device() == Device::cuda) {
    argument.throw_error<TypeError>(
        " is a CUDA array of type ", argument.type_name(),
        ", whose stream is unknown; pass a PyTorch tensor or a CuPy array");
  }
  return exported;
}

nb::object adopt(Tensor&& result, nb::handle model) {
  const nb::object package = model.type().attr("__module__").attr("partition")(".")[0];
  if (package.equal(nb::str("tensorflow"))) return as_array<nb::tensorflow>(std::move(result));
  const nb::object library = nb::hasattr(model, "__array_namespace__")
                                 ? model.attr("__array_namespace__")()
                                 : nb::handle(PyImport_GetModuleDict()).attr("get")(package);
  if (!nb::hasattr(library, "from_dlpack")) return numpy::adopt(std::move(result));
  return library.attr("from_dlpack")(as_array<nb::array_api>(std::move(result)));
}

}  // namespace tilewise::python::dlpack
