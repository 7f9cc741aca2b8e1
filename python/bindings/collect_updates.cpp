// The loop over a group's parameters, which in Python would be a third of a step on small tensors.
#include "python/bindings/bind.h"

namespace tilewise::python {
namespace {

nb::object intern(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

struct Constants {
  nb::object torch = nb::module_::import_("torch");
  nb::object tensor_type = torch.attr("Tensor");
  nb::object strided = torch.attr("strided");
  nb::object float64 = torch.attr("float64");
  nb::object dtype = intern("dtype");
  nb::object grad = intern("grad");
  nb::object is_cpu = intern("is_cpu");
  nb::object layout = intern("layout");
  nb::object step = intern("step");
};

const Constants& get_constants() {
  // Never freed, since it would outlive Python. A static's own guard could deadlock with the GIL.
  static const Constants* constants = nullptr;
  if (constants == nullptr) constants = new Constants;
  return *constants;
}

/// Null unless `mapping` is a dict with that key.
nb::handle find_item(nb::handle mapping, nb::handle key) {
  if (!mapping || !PyDict_Check(mapping.ptr())) return {};
  const nb::handle item = PyDict_GetItemWithError(mapping.ptr(), key.ptr());
  if (!item && PyErr_Occurred() != nullptr) throw nb::python_error();
  return item;
}

/// Builds the updates of run_optimizer_step for parameters that need nothing created or unpacked.
class PlainUpdateBuilder {
 public:
  PlainUpdateBuilder(nb::handle state, const nb::tuple& state_keys, bool counts_steps)
      : state_(state), state_keys_(state_keys), counts_steps_(counts_steps) {}

  /// Null if the gradient or the state is not plain.
  nb::object try_build(std::size_t index, nb::handle param, nb::handle grad) const {
    if (!is_tensor(grad) || !nb::getattr(grad, constants_.layout).is(constants_.strided)) return {};
    const nb::handle entries = find_item(state_, param);
    const nb::handle step = counts_steps_ ? find_item(entries, constants_.step) : nb::none();
    if (counts_steps_ && !is_host_scalar(step)) return {};

    nb::object update = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(state_keys_.size()) + 5));
    if (!update) throw nb::python_error();
    Py_ssize_t size = 0;
    const auto append = [&](nb::handle item) {
      PyTuple_SET_ITEM(update.ptr(), size++, item.inc_ref().ptr());
    };
    append(nb::int_(index));
    append(step);
    append(nb::none());
    append(param);
    for (const nb::handle key : state_keys_) {
      const nb::handle tensor = find_item(entries, key);
      if (!is_tensor(tensor)) return {};
      append(tensor);
    }
    append(grad);
    return update;
  }

 private:
  bool is_tensor(nb::handle object) const {
    return object && object.type().is(constants_.tensor_type);
  }

  bool is_host_scalar(nb::handle object) const {
    return is_tensor(object) && nb::getattr(object, constants_.dtype).is(constants_.float64) &&
           nb::getattr(object, constants_.is_cpu).is(Py_True);
  }

  nb::handle state_;
  const nb::tuple& state_keys_;
  bool counts_steps_;
  const Constants& constants_ = get_constants();
};

/// An update for each parameter that has a gradient. make_update(index, param, grad) builds those
/// that are not plain.
nb::list collect_updates(nb::handle params, std::size_t first_index, nb::handle state,
                         const nb::tuple& state_keys, bool counts_steps, nb::handle make_update) {
  const PlainUpdateBuilder builder(state, state_keys, counts_steps);
  nb::list updates;
  std::size_t index = first_index;
  for (const nb::handle param : params) {
    if (const nb::object grad = nb::getattr(param, get_constants().grad); !grad.is_none()) {
      const nb::object update = builder.try_build(index, param, grad);
      updates.append(update ? update : make_update(index, param, grad));
    }
    ++index;
  }
  return updates;
}

}  // namespace

void bind_collect_updates(nb::module_& module) { module.def("collect_updates", collect_updates); }

}  // namespace tilewise::python
