find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir COMMAND_ERROR_IS_FATAL ANY
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
tilewise_find_dlpack()

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tilewise
  bindings/array.cpp
  bindings/cupy.cpp
  bindings/call.cpp
  bindings/collect_updates.cpp
  bindings/dlpack.cpp
  bindings/formula.cpp
  bindings/formula_trace.cpp
  bindings/generate_code.cpp
  bindings/gpu.cpp
  bindings/gradients.cpp
  bindings/loaded.cpp
  bindings/module.cpp
  bindings/numpy.cpp
  bindings/operators.cpp
  bindings/optimizer.cpp
  bindings/primitives.cpp
  bindings/program.cpp
  bindings/program_call.cpp
  bindings/pytorch.cpp
  bindings/traced_call.cpp
  bindings/update_tracer.cpp
  bindings/value.cpp)
tilewise_add_operators(_core HEADER optimizer_formulas.h FORMULAS optimizers/ftrl_step.h)
target_compile_definitions(_core PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_include_directories(_core SYSTEM PRIVATE ${TILEWISE_dlpack_INCLUDE_DIR})
target_link_libraries(_core PRIVATE Python::NumPy ${CMAKE_DL_LIBS})
# Another copy of the library in the process must not share this one's symbols.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _core DESTINATION tilewise)

# The type stubs of the functions that the package generates at import.
set(stub_generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_stubs.py)
set(stub_directory ${CMAKE_CURRENT_BINARY_DIR}/stubs)
set_property(TARGET _core APPEND PROPERTY LINK_DEPENDS
  ${stub_generator} ${CMAKE_CURRENT_SOURCE_DIR}/tilewise/_signature.py
  ${CMAKE_CURRENT_SOURCE_DIR}/tilewise/_torch_signature.py)
add_custom_command(TARGET _core POST_BUILD VERBATIM
  COMMAND Python::Interpreter -B ${stub_generator} $<TARGET_FILE:_core> ${stub_directory})
install(DIRECTORY ${stub_directory}/tilewise DESTINATION .)

tilewise_install_license(dlpack dlpack)
file(GLOB nanobind_license ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
tilewise_install_license_file(nanobind ${nanobind_license})
# nanobind bundles robin-map, whose license is the first comment of its header.
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" "*/" comment_length)
string(SUBSTRING "${header}" 0 ${comment_length} comment)
file(CONFIGURE OUTPUT robin-map.txt CONTENT "@comment@*/\n" @ONLY)
tilewise_install_license_file(robin-map ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt)
