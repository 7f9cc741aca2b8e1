// NumPy's C API, because its bfloat16 has neither a buffer nor a DLPack export.
#include "python/bindings/libraries.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <string_view>

namespace tilewise::python::numpy {
namespace {

PyArray_Descr* new_descriptor(DType dtype) {
  if (dtype == DType::float32) return PyArray_DescrFromType(NPY_FLOAT32);
  if (dtype == DType::float16) return PyArray_DescrFromType(NPY_FLOAT16);
  if (dtype != DType::bfloat16) {
    PyArray_Descr* descriptor = nullptr;
    if (PyArray_DescrConverter(nb::str(to_string(dtype).c_str()).ptr(), &descriptor) == 0)
      throw nb::python_error();
    return descriptor;
  }
  static nb::handle bfloat16;
  if (!bfloat16) bfloat16 = nb::getattr(nb::module_::import_("ml_dtypes"), "bfloat16").release();
  return PyArray_DescrFromTypeObject(bfloat16.ptr());
}

}  // namespace

void import_api() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_scalar(nb::handle object) { return PyArray_IsScalar(object.ptr(), Generic); }

bool owns(nb::handle object) { return PyArray_Check(object.ptr()); }

DType from_descriptor(const Argument& argument, nb::handle descriptor) {
  const auto* const type = reinterpret_cast<PyArray_Descr*>(descriptor.ptr());
  if (PyArray_ISNBO(type->byteorder)) {
    constexpr std::string_view kKindsByDLPackCode = "iuf--cb";
    const std::size_t code = kKindsByDLPackCode.find(type->kind);
    if (PyTypeNum_ISNUMBER(type->type_num) && PyDataType_ELSIZE(type) <= 16) {
      return dtype_from_dlpack(code, 8 * PyDataType_ELSIZE(type), 1);
    }
    if (type->typeobj->tp_name == std::string_view("ml_dtypes.bfloat16")) return DType::bfloat16;
  }
  argument.throw_error<TypeError>(
      " is ", to_text(descriptor),
      " but must be floating-point, integer or bool, in native byte order");
}

nb::object to_descriptor(DType dtype) {
  return nb::steal(reinterpret_cast<PyObject*>(new_descriptor(dtype)));
}

void convert_byte_strides(const Argument& argument, DType dtype, Dims shape, Dims bytes,
                          std::span<std::int64_t> strides) {
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    strides[dim] = bytes[dim] / size_of(dtype);
    if (shape[dim] > 1 && bytes[dim] % size_of(dtype) != 0) {
      argument.throw_error<ValueError>(" has strides of ", std::span<const std::int64_t>(bytes),
                                       " bytes but they must be whole elements");
    }
  }
}

TensorView view(const Argument& argument) {
  if (!PyArray_CheckExact(argument.object.ptr()) && nb::hasattr(argument.object, "mask")) {
    argument.throw_error<TypeError>(
        " is a masked array, and the mask would be lost; pass its .data");
  }
  auto* const array = reinterpret_cast<PyArrayObject*>(argument.object.ptr());
  const DType dtype = from_descriptor(argument, reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
  const Dims shape(PyArray_DIMS(array), PyArray_NDIM(array));
  const Dims bytes(PyArray_STRIDES(array), shape.size());
  std::array<std::int64_t, NPY_MAXDIMS> strides;
  convert_byte_strides(argument, dtype, shape, bytes, strides);
  void* const data = PyArray_DATA(array);
  if (PyArray_ISWRITEABLE(array)) return {data, dtype, shape, Dims(strides.data(), shape.size())};
  return {static_cast<const void*>(data), dtype, shape, Dims(strides.data(), shape.size())};
}

nb::object adopt(Tensor&& result) {
  const TensorView& view = result.view();
  std::array<std::int64_t, kMaxRank> bytes;
  for (int dim = 0; dim < view.rank(); ++dim) {
    bytes[dim] = view.strides()[dim] * size_of(view.dtype());
  }
  nb::object array = nb::steal(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(view.dtype()),
                                                    view.rank(), view.shape().data(), bytes.data(),
                                                    view.data(), NPY_ARRAY_WRITEABLE, nullptr));
  if (!array.is_valid() ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                            make_owner(std::move(result)).release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace tilewise::python::numpy
