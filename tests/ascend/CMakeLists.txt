# The entry points, under the device compiler's restrictions as far as a host compiler has them.
file(GLOB entry_points CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tilewise/ascend/kernels/*.cpp)
add_library(tilewise_entry_points OBJECT ${entry_points})
set_target_properties(tilewise_entry_points PROPERTIES CXX_STANDARD 17)
target_compile_options(tilewise_entry_points PRIVATE -O0 -fno-exceptions -fno-rtti -Wdouble-promotion)
target_link_libraries(tilewise_entry_points PRIVATE tilewise::sim)

add_executable(tilewise_ascend_tests
  entry_test.cpp lowering_test.cpp random_program_test.cpp tiling_test.cpp)
target_include_directories(tilewise_ascend_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilewise_ascend_tests PRIVATE
  tilewise_entry_points tilewise_reference tilewise::sim GTest::gmock_main)
add_test(NAME Ascend COMMAND tilewise_ascend_tests --gtest_brief=1)
