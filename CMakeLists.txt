cmake_minimum_required(VERSION 3.25)
project(tilewise VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Fused operators for training")

option(TILEWISE_BUILD_PROGRAMS "Build the demo and the benchmark" OFF)
option(TILEWISE_BUILD_PYTHON "Build the Python extension, as pip does" OFF)
option(TILEWISE_BUILD_TESTS "Build the tests" OFF)
option(TILEWISE_SIMULATOR "Build the Ascend C simulator, and the engine that runs on it" ON)
option(TILEWISE_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})
set(TILEWISE_VENDOR_KERNELS "" CACHE PATH "A directory of Huawei's kernels, to test the simulator on")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow>")
endif()

include(GNUInstallDirs)
set(TILEWISE_INSTALL_LICENSEDIR ${CMAKE_INSTALL_DATADIR}/licenses/tilewise CACHE STRING
    "Where the licenses of bundled code are installed")
include(cmake/TilewiseLicenses.cmake)
include(cmake/TilewiseOperators.cmake)
set_property(GLOBAL PROPERTY TILEWISE_PRIVATE_INCLUDE_DIR ${PROJECT_SOURCE_DIR})
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

function(tilewise_configure_library target)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_STANDARD 20)
  # These hold whatever flags an enclosing project has, or lacks. With the last, position-independent
  # code may inline its own functions, which small calls depend on.
  set(flags -fno-fast-math -ffp-contract=off $<$<CONFIG:>:-O3> -fno-semantic-interposition)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  if(TILEWISE_INSTALL)
    install(TARGETS ${target} EXPORT tilewiseTargets)
  endif()
endfunction()

# The operators and the simulator share one choice of instruction set.
add_library(tilewise_isa src/simd/isa.cpp)
tilewise_configure_library(tilewise_isa)

if(TILEWISE_SIMULATOR)
  add_subdirectory(sim)
elseif(TILEWISE_BUILD_TESTS)
  message(FATAL_ERROR "TILEWISE_BUILD_TESTS=ON requires TILEWISE_SIMULATOR=ON")
endif()

# What the generator of CPU kernels needs, and so holds no kernel.
add_library(tilewise_program
  src/dtype.cpp
  src/engines/cpu/generator.cpp
  src/engines/cpu/sample_kernels.cpp
  src/engines/cpu/schedule.cpp
  src/engines/cpu/source.cpp
  src/engines/cpu/stages.cpp
  src/program/activations/gelu.cpp
  src/program/activations/gelu_tanh.cpp
  src/program/activations/silu.cpp
  src/program/axes.cpp
  src/program/builder.cpp
  src/program/builder_halves.cpp
  src/program/builder_shapes.cpp
  src/program/derivatives.cpp
  src/program/differentiate.cpp
  src/program/extents.cpp
  src/program/halves.cpp
  src/program/inline_operator.cpp
  src/program/operand_info.cpp
  src/program/operations.cpp
  src/program/parameters.cpp
  src/program/partition.cpp
  src/program/pass.cpp
  src/program/passes.cpp
  src/program/program.cpp
  src/program/recorder.cpp
  src/program/residuals.cpp
  src/program/sample_calls.cpp
  src/program/schedule.cpp
  src/program/statements.cpp
  src/program/step.cpp
  src/program/tensor_program.cpp
  src/program/text.cpp
  src/program/trace_operator.cpp
  src/program/validate.cpp
  src/program/value_checks.cpp)
add_library(tilewise::program ALIAS tilewise_program)
set_target_properties(tilewise_program PROPERTIES EXPORT_NAME program)
tilewise_configure_library(tilewise_program)
target_compile_features(tilewise_program PUBLIC cxx_std_20)

add_library(tilewise
  src/buffer_cache.cpp
  src/call/batch.cpp
  src/call/call.cpp
  src/call/checks.cpp
  src/call/gathered_update.cpp
  src/call/general_call.cpp
  src/call/gradients.cpp
  src/call/layout.cpp
  src/call/overlap.cpp
  src/call/plan_runner.cpp
  src/call/run_checks.cpp
  src/call/run_program.cpp
  src/call/sparse_apply_ftrl.cpp
  src/call/update.cpp
  src/program/batch.cpp
  src/program/sharding.cpp
  src/runtime.cpp
  src/tensor.cpp
  src/tensor_view.cpp)
add_library(tilewise::tilewise ALIAS tilewise)
tilewise_configure_library(tilewise)
target_link_libraries(tilewise PUBLIC tilewise_isa tilewise_program
                               PRIVATE OpenMP::OpenMP_CXX Threads::Threads)

# Each adds its own sources to the library.
include(src/engines/ascend/sources.cmake)
include(src/engines/cpu/sources.cmake)
include(src/engines/cuda/sources.cmake)
include(src/jit/sources.cmake)

# The one list of operators. The bindings, the generic tests, the demo and the benchmark follow it.
tilewise_add_operators(tilewise HEADER tilewise/operators.h LIST operators FORMULAS
  tilewise/ops/softshrink.h:softshrink,softshrink_grad
  tilewise/ops/pows.h:pows,pows_grad
  tilewise/ops/asinh_grad.h
  tilewise/ops/apply_ftrl.h)

# The optimizers' steps, which have tests and benchmarks of their own.
tilewise_add_operators(tilewise HEADER tilewise/optimizers.h LIST optimizers FORMULAS
  tilewise/ops/optimizers/sgd.h:apply_sgd,apply_momentum
  tilewise/ops/optimizers/adam.h:apply_adam,apply_amsgrad
  tilewise/ops/optimizers/adamw.h:apply_adamw
  tilewise/ops/optimizers/sparse_adam.h:apply_sparse_adam
  tilewise/ops/optimizers/nadam.h:apply_nadam
  tilewise/ops/optimizers/radam.h:apply_radam
  tilewise/ops/optimizers/adamax.h:apply_adamax
  tilewise/ops/optimizers/adagrad.h:apply_adagrad
  tilewise/ops/optimizers/rowwise_adagrad.h:apply_rowwise_adagrad
  tilewise/ops/optimizers/proximal_adagrad.h:apply_proximal_adagrad
  tilewise/ops/optimizers/rmsprop.h:apply_rmsprop,apply_rmsprop_momentum
  tilewise/ops/optimizers/rmsprop.h:apply_centered_rmsprop,apply_centered_rmsprop_momentum
  tilewise/ops/optimizers/adadelta.h:apply_adadelta
  tilewise/ops/optimizers/lion.h:apply_lion)

# The catalogue. Its namespace keeps `tanh` and the like from hiding the functions of <math.h>, and
# leaves `tilewise::gelu` to users' own formulas.
include(cmake/catalogue.cmake)
tilewise_add_operators(tilewise NAMESPACE tilewise::nn HEADER tilewise/nn.h LIST operators
  FORMULAS ${catalogue})

if(TILEWISE_INSTALL)
  include(CMakePackageConfigHelpers)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilewise)
  write_basic_package_version_file(tilewiseConfigVersion.cmake COMPATIBILITY SameMajorVersion)
  install(EXPORT tilewiseTargets NAMESPACE tilewise:: DESTINATION ${package_dir})
  install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/tilewise_include/ TYPE INCLUDE)
  # What generated source includes, so that users' operators compile with no network.
  set(private_dir ${CMAKE_INSTALL_INCLUDEDIR}/tilewise-private)
  set(highway_dir ${CMAKE_INSTALL_INCLUDEDIR}/tilewise-highway)
  install(DIRECTORY kernels DESTINATION ${private_dir})
  install(DIRECTORY ${TILEWISE_highway_INCLUDE_DIR}/hwy DESTINATION ${highway_dir}
          FILES_MATCHING PATTERN *.h REGEX "/hwy/(contrib|examples|tests)$" EXCLUDE)
  tilewise_install_license(highway libhwy)
  configure_package_config_file(cmake/tilewiseConfig.cmake.in tilewiseConfig.cmake
                                INSTALL_DESTINATION ${package_dir}
                                PATH_VARS CMAKE_INSTALL_INCLUDEDIR highway_dir private_dir)
  install(FILES cmake/TilewiseHeaders.cmake cmake/TilewiseOperators.cmake
                cmake/include_directory.cpp.in cmake/operators.cpp.in cmake/operators.h.in
                ${PROJECT_BINARY_DIR}/tilewiseConfig.cmake
                ${PROJECT_BINARY_DIR}/tilewiseConfigVersion.cmake
          DESTINATION ${package_dir})
endif()

if(TILEWISE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWISE_BUILD_PROGRAMS OR TILEWISE_BUILD_TESTS)
  add_subdirectory(reference)
  add_subdirectory(demo)
  add_subdirectory(bench)
endif()
if(TILEWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
