// PyTorch through DLPack's C exchange API, which needs no link to libtorch and costs far less than
// __dlpack__. It shows the memory alone, so this rejects tensors that are more than their memory.
#include <dlpack/dlpack.h>

#include <memory>

#include "program/builder.h"
#include "program/dtypes.h"
#include "python/bindings/libraries.h"

namespace tilewise::python::pytorch {
namespace {

/// Takes the result of a call to Python's C API, which is much of a small call's time.
bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return PyObject_IsTrue(nb::steal(result).ptr()) == 1;
}

bool returns_true(nb::handle function) { return is_true(PyObject_CallNoArgs(function.ptr())); }

/// The module torch, or null until the program imports it.
nb::handle find_module() {
  static PyObject* const name = PyUnicode_InternFromString("torch");
  return PyDict_GetItem(PyImport_GetModuleDict(), name);
}

/// One of Tensor's properties, looked up once.
class Property {
 public:
  explicit Property(nb::object descriptor) : descriptor_(std::move(descriptor)) {}

  bool of(nb::handle tensor) const {
    return is_true(
        Py_TYPE(descriptor_.ptr())->tp_descr_get(descriptor_.ptr(), tensor.ptr(), nullptr));
  }

 private:
  nb::object descriptor_;
};

struct Torch {
  explicit Torch(nb::handle torch)
      : tensor(torch.attr("Tensor")),
        parameter(torch.attr("nn").attr("Parameter")),
        requires_grad(tensor.attr("requires_grad")),
        is_neg(tensor.attr("is_neg")),
        empty_like(torch.attr("empty_like")),
        is_grad_enabled(torch.attr("is_grad_enabled")),
        increment_version(torch.attr("_C").attr("_increment_version")),
        forward_ad(torch.attr("autograd").attr("forward_ad")),
        is_jit_tracing(torch.attr("_C").attr("_is_tracing")),
        count_dispatch_modes(torch.attr("_C").attr("_len_torch_dispatch_stack")),
        has_function_mode(torch.attr("_C").attr("_is_torch_function_mode_enabled")),
        has_transform(torch.attr("_C").attr("_are_functorch_transforms_active")),
        profiler_globals(torch.attr("autograd").attr("profiler").attr("__dict__")) {
    const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (!PyCapsule_CheckExact(capsule.ptr())) {
      throw nb::import_error("Tilewise needs PyTorch 2.10 or later");
    }
    // A later PyTorch lists the major versions that it supports.
    const auto* header =
        static_cast<const DLPackExchangeAPIHeader*>(nb::borrow<nb::capsule>(capsule).data());
    while (header && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
    if (header == nullptr) throw nb::import_error("this PyTorch does not support DLPack 1");
    exchange = reinterpret_cast<const DLPackExchangeAPI*>(header);
  }

  nb::object tensor;
  nb::object parameter;
  Property requires_grad;
  nb::object is_neg;
  nb::object empty_like;
  nb::object is_grad_enabled;
  nb::object increment_version;
  nb::object forward_ad;
  nb::object is_jit_tracing;
  nb::object count_dispatch_modes;
  nb::object has_function_mode;
  nb::object has_transform;
  nb::object profiler_globals;
  nb::object profiler_flag = nb::steal(PyUnicode_InternFromString("_is_profiler_enabled"));
  nb::object forward_ad_globals = forward_ad.attr("__dict__");
  nb::object no_level = nb::int_(-1);  // Python has only one.
  nb::object level_name = nb::steal(PyUnicode_InternFromString("_current_level"));
  const DLPackExchangeAPI* exchange;
};

// Set by `owns`, which comes before any other call. Never freed, since it would outlive Python.
const Torch* torch = nullptr;

bool is_in_forward_mode() {
  const nb::handle level = PyDict_GetItem(torch->forward_ad_globals.ptr(), torch->level_name.ptr());
  return !level.is(torch->no_level);
}

bool is_neg(nb::handle tensor) {
  return is_true(PyObject_CallOneArg(torch->is_neg.ptr(), tensor.ptr()));
}

/// DTensor, FakeTensor and their like keep their values somewhere else.
bool is_wrapper(nb::handle type) {
  return !type.is(torch->tensor) && !type.is(torch->parameter) &&
         !type.attr("__torch_dispatch__").is(torch->tensor.attr("__torch_dispatch__"));
}

bool has_tangent(nb::handle tensor) {
  return is_in_forward_mode() &&
         !torch->forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none();
}

bool is_fx_tracing() {
  // Every form of make_fx enters one of these modes, and the exact test is far slower.
  if (!returns_true(torch->count_dispatch_modes) && !returns_true(torch->has_function_mode))
    return false;
  const nb::handle proxy_tensor =
      PyDict_GetItemString(PyImport_GetModuleDict(), "torch.fx.experimental.proxy_tensor");
  return proxy_tensor && !proxy_tensor.attr("get_proxy_mode")().is_none();
}

struct Export {
  DLManagedTensorVersioned managed;
  Tensor result;
};

}  // namespace

bool owns(nb::handle object) {
  if (torch == nullptr) {
    const nb::handle module = find_module();
    if (!module || !nb::hasattr(module, "Tensor") ||
        !nb::isinstance(object, module.attr("Tensor"))) {
      return false;
    }
    torch = new Torch(module);
  }
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch->tensor.ptr()));
}

std::optional<TensorView> try_view_plain(nb::handle tensor) {
  const bool is_plain = tensor.type().is(torch->tensor) || tensor.type().is(torch->parameter);
  if (!is_plain || is_neg(tensor)) return std::nullopt;
  DLTensor exported;
  if (torch->exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &exported) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const TensorView view = exported;
  return exported.data != nullptr || view.size() == 0 ? std::optional(view) : std::nullopt;
}

DType read_dtype(const Argument& argument) {
  const std::string name = to_text(nb::getattr(argument.object, "dtype"));
  const std::optional<DType> dtype = ir::find_dtype(name.substr(name.find('.') + 1));
  if (!dtype)
    argument.throw_error<TypeError>(" is ", name, " but must be floating-point, integer or bool");
  return *dtype;
}

std::vector<std::int64_t> read_shape(nb::handle tensor) {
  std::vector<std::int64_t> shape;
  for (const nb::handle extent : nb::getattr(tensor, "shape")) {
    shape.push_back(is_symbol(extent) ? kSymbolicExtent : nb::cast<std::int64_t>(nb::int_(extent)));
  }
  return shape;
}

nb::object to_dtype(DType dtype) { return find_module().attr(to_string(dtype).c_str()); }

bool is_symbol(nb::handle object) {
  const nb::handle module = find_module();
  return module && !PyLong_Check(object.ptr()) &&
         (nb::isinstance(object, module.attr("SymInt")) ||
          nb::isinstance(object, module.attr("SymFloat")));
}

bool requires_grad(nb::handle tensor) { return torch->requires_grad.of(tensor); }

bool is_grad_enabled() {
  if (torch != nullptr) return returns_true(torch->is_grad_enabled);
  const nb::handle module = find_module();
  return !module || !nb::hasattr(module, "is_grad_enabled") ||
         returns_true(nb::getattr(module, "is_grad_enabled"));
}

bool has_active_mode() {
  return is_in_forward_mode() || returns_true(torch->has_function_mode) ||
         returns_true(torch->count_dispatch_modes) || returns_true(torch->has_transform) ||
         returns_true(torch->is_jit_tracing) ||
         PyDict_GetItem(torch->profiler_globals.ptr(), torch->profiler_flag.ptr()) == Py_True;
}

void require_constant(const Argument& argument) {
  if ((requires_grad(argument.object) && is_grad_enabled()) || has_tangent(argument.object)) {
    argument.throw_error<ValueError>(
        " requires grad, but this call would not pass it on. tilewise.torch differentiates by "
        "tensor arguments; otherwise detach it or use torch.no_grad()");
  }
}

void require_no_tracer(const char* function) {
  if (returns_true(torch->is_jit_tracing) || is_fx_tracing()) {
    detail::throw_error<std::runtime_error>(
        function,
        "make_fx and torch.jit.trace cannot record this call. They can record the "
        "operators of tilewise.torch; call anything else outside the traced function");
  }
}

void apply_thread_count() {
  // OpenMP has a count for each thread, and PyTorch sets it at that thread's first use.
  thread_local bool is_applied = false;
  const nb::handle module = is_applied ? nb::handle() : find_module();
  if (module && nb::hasattr(module, "get_num_threads")) {
    module.attr("get_num_threads")();
    is_applied = true;
  }
}

TensorView view(const Argument& argument, nb::object& zeros) {
  const nb::handle tensor = argument.object;
  if (is_wrapper(tensor.type())) {
    argument.throw_error<TypeError>(
        " is a ", argument.type_name(),
        ", which has no memory of its own; pass the plain tensor that it "
        "wraps, such as a DTensor's to_local()");
  }
  require_constant(argument);
  if (is_neg(tensor)) {
    argument.throw_error<ValueError>(" is a negated view of its memory; pass its resolve_neg()");
  }
  return view_memory(argument, zeros);
}

TensorView view_memory(const Argument& argument, nb::object& zeros) {
  const nb::handle tensor = argument.object;
  if (!owns(tensor)) {
    argument.throw_error<TypeError>(" is of type ", argument.type_name(), " but must be a tensor");
  }
  DLTensor exported;
  if (torch->exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &exported) != 0) {
    PyErr_Clear();
    argument.throw_error<ValueError>(
        " (", to_text(nb::getattr(tensor, "layout")), " on ",
        to_text(nb::getattr(tensor, "device")),
        ") has no strided CPU or CUDA memory. It must not be sparse, nested, "
        "quantized, or inside a torch.func transform");
  }
  if (exported.data == nullptr && nb::cast<bool>(tensor.attr("_is_zerotensor")())) {
    zeros = tensor.attr("new_zeros")(tensor.attr("shape"));
    const TensorView dense = view_memory({argument.function, argument.name, zeros}, zeros);
    const void* const read_only = dense.data();
    return {read_only, dense.dtype(), dense.shape(), {}, dense.device(), dense.device_id()};
  }
  return exported;
}

nb::object adopt(Tensor&& result) {
  auto* const exported = new Export{{}, std::move(result)};
  const TensorView& view = exported->result.view();
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter = [](auto* managed) { delete static_cast<Export*>(managed->manager_ctx); },
      .flags = 0,
      .dl_tensor = {view.data(),
                    {kDLCPU, 0},
                    view.rank(),
                    to_dlpack<DLDataType>(view.dtype()),
                    const_cast<std::int64_t*>(view.shape().data()),
                    const_cast<std::int64_t*>(view.strides().data()),
                    0}};
  void* tensor = nullptr;
  if (torch->exchange->managed_tensor_to_py_object_no_sync(&exported->managed, &tensor) != 0) {
    throw nb::python_error();
  }
  return nb::steal(static_cast<PyObject*>(tensor));
}

Stream current_stream(int device) {
  void* stream = nullptr;
  if (torch->exchange->current_work_stream(kDLCUDA, device, &stream) != 0) throw nb::python_error();
  return static_cast<Stream>(stream);
}

nb::object empty_like(nb::handle tensor) { return torch->empty_like(tensor); }

nb::object allocate(nb::handle on_device_of, DType dtype, Dims shape, Dims strides) {
  const nb::handle module = find_module();
  return module.attr("empty_strided")(to_tuple(shape), to_tuple(strides),
                                      nb::arg("dtype") = to_dtype(dtype),
                                      nb::arg("device") = on_device_of.attr("device"));
}

nb::tuple sort(nb::handle keys) { return nb::tuple(keys.attr("sort")(nb::arg("stable") = true)); }

void mark_written(std::span<const nb::handle> tensors) {
  const nb::object tuple = nb::steal(PyTuple_New(std::ssize(tensors)));
  if (!tuple) throw nb::python_error();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, tensors[i].inc_ref().ptr());
  }
  is_true(PyObject_CallOneArg(torch->increment_version.ptr(), tuple.ptr()));
}

}  // namespace tilewise::python::pytorch
