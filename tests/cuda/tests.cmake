target_sources(tilewise_tests PRIVATE cuda_test.cpp cuda/driver_test.cpp cuda/pass_test.cpp
                                      cuda/runners.cpp cuda/update_test.cpp)
set(definitions TILEWISE_TEST_CACHE_DIR="${CMAKE_CURRENT_BINARY_DIR}/cache")

# The fake NVRTC runs the compiler, and the test then loads its output.
if(NOT CMAKE_CROSSCOMPILING)
  foreach(name driver nvrtc)
    add_library(tilewise_fake_${name} SHARED cuda/fake_${name}.cpp)
    target_include_directories(tilewise_fake_${name} PRIVATE
      ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
    target_compile_features(tilewise_fake_${name} PRIVATE cxx_std_20)
    # The engine declares its own opaque types, which UBSan would see as other signatures.
    target_compile_options(tilewise_fake_${name} PRIVATE -fno-sanitize=all)
    target_link_libraries(tilewise_fake_${name} PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(tilewise_fake_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY fake_cuda)
    add_dependencies(tilewise_tests tilewise_fake_${name})
  endforeach()
  set_target_properties(tilewise_fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  set_target_properties(tilewise_fake_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)
  target_compile_definitions(tilewise_fake_nvrtc PRIVATE
    TILEWISE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TILEWISE_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
  list(APPEND definitions TILEWISE_FAKE_DRIVER="$<TARGET_FILE:tilewise_fake_driver>"
                          TILEWISE_FAKE_NVRTC="$<TARGET_FILE:tilewise_fake_nvrtc>")
endif()
set_source_files_properties(cuda/runners.cpp PROPERTIES COMPILE_DEFINITIONS "${definitions}")
add_test(NAME Cuda COMMAND tilewise_tests --gtest_brief=1 --gtest_filter=*Cuda*)

# The real NVRTC needs a process of its own. Its tests are skipped if there is none.
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  add_executable(tilewise_nvrtc_tests cuda/nvrtc_test.cpp)
  target_include_directories(tilewise_nvrtc_tests PRIVATE ${PROJECT_SOURCE_DIR}
                                                          ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tilewise_nvrtc_tests PRIVATE tilewise GTest::gmock_main)
  add_test(NAME Nvrtc COMMAND tilewise_nvrtc_tests --gtest_brief=1)
  set_tests_properties(Nvrtc PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED"
                       ENVIRONMENT TILEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endif()
