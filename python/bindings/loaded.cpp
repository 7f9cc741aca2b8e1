// What tilewise.load needs of the library, and the JIT's settings for Python.
#include <dlfcn.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "jit/cache.h"
#include "jit/settings.h"
#include "program/parameters.h"
#include "program/trace_operator.h"
#include "python/bindings/bind.h"
#include "tilewise/errors.h"

namespace tilewise::python {
namespace {

namespace fs = std::filesystem;

void configure_jit() {
  Dl_info extension{};
  dladdr(reinterpret_cast<void*>(&configure_jit), &extension);
  // A daemon thread may use it after static destructors have run.
  static const auto* const directory =
      new fs::path(fs::absolute(extension.dli_fname).replace_filename("include"));
  jit::set_include_directory(directory->c_str());
  jit::set_default_mode(jit::Mode::background);
}

nb::object load_operator(const fs::path& library) {
  using GetOperator = const detail::Operator* (*)();
  const detail::Operator& op =
      *reinterpret_cast<GetOperator>(jit::load_symbol(library, "tilewise_get_operator"))();
  if (op.is_tensor_operator) return wrap_operator(op);  // Its trace depends on the shapes.
  // Tracing reports an invalid formula now, and not at some later call.
  const std::vector<DType> dtypes(op.operands.size(), DType::float32);
  for (const detail::ParamsBuffer& params : list_sample_params(op)) {
    ir::trace_operator(op, params.data(), dtypes.data());
  }
  return wrap_operator(op);
}

/// As bytes, since a path need not be UTF-8.
nb::list to_python_list(const jit::Arguments& arguments) {
  nb::list list;
  for (const std::string& argument : arguments) list.append(nb::bytes(argument.c_str()));
  return list;
}

nb::object read_cache(std::string_view key, std::string_view extension) {
  const std::optional<jit::CacheEntry> entry = jit::read_cache(key, extension);
  if (!entry) return nb::none();
  return nb::make_tuple(entry->path, nb::bytes(entry->content.data(), entry->content.size()));
}

fs::path write_cache(std::string_view key, std::string_view extension, const nb::bytes& content) {
  return jit::write_cache(key, extension, {content.c_str(), content.size()}).path;
}

}  // namespace

void bind_loaded(nb::module_& module) {
  configure_jit();
  const nb::exception<CompileError> error(module, "CompileError", PyExc_RuntimeError);
  error.attr("__module__") = "tilewise";
  error.attr("__doc__") = "A formula is invalid or did not compile.";
  module.def("load_operator", load_operator);
  module.def("get_compiler", [] { return to_python_list(jit::get_compiler()); });
  module.def("get_common_flags", [] { return to_python_list(jit::get_common_flags()); });
  module.def("create_cache_directory", jit::create_cache_directory);
  module.def("read_cache", read_cache);
  module.def("write_cache", write_cache);
}

}  // namespace tilewise::python
