# An installed GoogleTest is for this machine, so a cross build compiles its own.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(GTest CONFIG QUIET)
endif()
if(NOT GTest_FOUND)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest SYSTEM
    GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.14.0)
  FetchContent_MakeAvailable(googletest)
  foreach(target gtest gtest_main gmock gmock_main)
    target_compile_options(${target} PRIVATE -w)
  endforeach()
endif()
tilewise_find_headers(json HEADER nlohmann/json.hpp CONDA nlohmann_json
                      GIT https://github.com/nlohmann/json.git TAG v3.11.3)
tilewise_find_dlpack()

set(suites Accuracy Api Batches Broadcasting Cases Catalogue Edges Environment Errors Float16
           Jit Libsvm Memory Optimizers Overlap Passes Program Rounding Samples Sparse Strides
           Vocabulary)
list(TRANSFORM suites TOLOWER OUTPUT_VARIABLE sources)
list(TRANSFORM sources APPEND _test.cpp)
add_executable(tilewise_tests ${sources})
target_include_directories(tilewise_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
tilewise_add_operators(tilewise_tests NAMESPACE probes HEADER probes.h
                       FORMULAS formulas/extrema.h formulas/functions.h formulas/running_mean.h
                                formulas/row_statistics.h formulas/typed_parameters.h)
target_include_directories(tilewise_tests SYSTEM PRIVATE
  ${TILEWISE_json_INCLUDE_DIR} ${TILEWISE_dlpack_INCLUDE_DIR})
target_compile_definitions(tilewise_tests PRIVATE
  TILEWISE_CASES="${CMAKE_CURRENT_SOURCE_DIR}/data/cases.jsonl")
target_link_libraries(tilewise_tests PRIVATE
  tilewise_reference tilewise_training GTest::gmock_main Threads::Threads)

if(DEFINED TILEWISE_PRECOMPILED_ISAS)
  set(exclusions "-*Precompiled*")  # Those tests require kernels for the widest instruction set.
endif()
foreach(suite IN LISTS suites)
  add_test(NAME ${suite}
           COMMAND tilewise_tests --gtest_brief=1 "--gtest_filter=*${suite}.*${exclusions}")
  set_tests_properties(${suite} PROPERTIES FAIL_REGULAR_EXPRESSION "] 0 tests from")
endforeach()

set_tests_properties(Jit PROPERTIES COST 500 ENVIRONMENT
  "CXX=${CMAKE_CXX_COMPILER};TILEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")

# Only the JIT compiles this header, so the linter would not otherwise see it.
add_library(tilewise_strided_loop OBJECT EXCLUDE_FROM_ALL)
tilewise_add_per_isa(tilewise_strided_loop strided "#include \"kernels/cpu/strided_loop-inl.h\"\n")
target_link_libraries(tilewise_strided_loop PRIVATE tilewise)

include(cuda/tests.cmake)
add_subdirectory(sim)
add_subdirectory(ascend)
add_custom_target(unit_tests DEPENDS tilewise_tests tilewise_sim_tests tilewise_ascend_tests)
if(TILEWISE_VENDOR_KERNELS)
  add_subdirectory(vendor)
endif()

# The rest use whole programs, and mean nothing more under an emulator or a sanitizer.
if(CMAKE_CROSSCOMPILING_EMULATOR OR CMAKE_CXX_FLAGS MATCHES "sanitize")
  set_tests_properties(Memory PROPERTIES DISABLED ON)
  return()
endif()

add_executable(square_kernel ${PROJECT_SOURCE_DIR}/examples/square_kernel.cpp)
target_link_libraries(square_kernel PRIVATE tilewise::sim)
add_test(NAME SquareKernel COMMAND square_kernel)

add_test(NAME Demo COMMAND tilewise_demo)
set_tests_properties(Demo PROPERTIES ENVIRONMENT "TILEWISE_ISA=baseline;OMP_NUM_THREADS=1"
  PASS_REGULAR_EXPRESSION "set: (baseline|neon)\nthreads: 1\n.*test accuracy: 0\\.9")
add_test(NAME UnknownIsa COMMAND tilewise_demo)
set_tests_properties(UnknownIsa PROPERTIES ENVIRONMENT TILEWISE_ISA=sse9
  PASS_REGULAR_EXPRESSION "TILEWISE_ISA is \"sse9\" but must be")

add_test(NAME IsaSymbols
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
          "-DOBJECTS=$<TARGET_OBJECTS:tilewise>;$<TARGET_OBJECTS:tilewise_sim>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/isa_symbols.cmake)

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME Install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
function(add_consumer name directory program)
  add_test(NAME ${name} COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR}/${directory} ${CMAKE_CURRENT_BINARY_DIR}/${name}
    --build-generator ${CMAKE_GENERATOR} --build-noclean
    --build-options -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} ${ARGN}
    --test-command ${program})
endfunction()
add_consumer(FindPackage tests/package consumer -DCMAKE_PREFIX_PATH=${prefix})
add_consumer(OwnOperators examples/operators train -DCMAKE_PREFIX_PATH=${prefix})
add_consumer(AddSubdirectory tests/package consumer -DTILEWISE_SOURCE=${PROJECT_SOURCE_DIR}
             -DTILEWISE_highway_INCLUDE_DIR=${TILEWISE_highway_INCLUDE_DIR}
             -DCMAKE_BUILD_TYPE=Debug -DTILEWISE_SIMULATOR=OFF
             -DCMAKE_CXX_FLAGS_DEBUG=-O0 -DCMAKE_UNITY_BUILD=ON)
set_tests_properties(Install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(FindPackage OwnOperators PROPERTIES FIXTURES_REQUIRED installed)
set_tests_properties(AddSubdirectory PROPERTIES COST 1000 ENVIRONMENT MAKEFLAGS=-j2)
