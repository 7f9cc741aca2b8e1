// tilewise._core, which the package's functions call.
#include <nanobind/stl/string_view.h>

#include "python/bindings/bind.h"
#include "python/bindings/gpu.h"
#include "python/bindings/libraries.h"
#include "tilewise/runtime.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature
NB_MODULE(_core, module) {
  using namespace tilewise;
  using namespace tilewise::python;
  numpy::import_api();
  register_package_directories();
  nb::set_leak_warnings(false);  // PyTorch's dispatcher references the operators past exit.

  // nanobind makes a ValueError of any other std::invalid_argument.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const TypeError& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    } catch (const IndexError& error) {
      PyErr_SetString(PyExc_IndexError, error.what());
    }
  });

  module.attr("__version__") = TILEWISE_VERSION;
  module.def(
      "instruction_set", [] { return to_string(instruction_set()); },
      "The instruction set in use: the widest that the processor has, capped by TILEWISE_ISA.");
  module.def(
      "num_threads",
      [] {
        pytorch::apply_thread_count();
        return num_threads();
      },
      "The most threads that a call uses: OpenMP's count until set_num_threads is called.");
  module.def("empty_cache", empty_cache,
             "Frees the CPU memory that is kept from freed results for later ones.");
  module.def("set_num_threads", set_num_threads, nb::arg("count"),
             "Let each call use up to `count` threads, from 1 to 1024.");
  module.def(
      "to_float",
      [](const char* function, const char* name, nb::handle value) {
        return to_float({function, name, value});
      },
      nb::arg(), nb::arg(), nb::arg().none());
  bind_operators(module);
  bind_value(module);
  bind_formula(module);
  bind_program(module);
  bind_generate_code(module);
  bind_loaded(module);
  bind_collect_updates(module);
  bind_gradients(module);
  bind_optimizer(module);
}
