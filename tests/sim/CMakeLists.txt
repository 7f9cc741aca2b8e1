add_executable(tilewise_sim_tests cast_test.cpp copy_test.cpp faults_test.cpp instructions_test.cpp
                                  launch_test.cpp lookup_test.cpp races_test.cpp support.cpp)
set_target_properties(tilewise_sim_tests PROPERTIES CXX_STANDARD 17)
# The work is in the library, so optimising the tests would only slow their build.
target_compile_options(tilewise_sim_tests PRIVATE -O0)
target_include_directories(tilewise_sim_tests SYSTEM PRIVATE ${TILEWISE_json_INCLUDE_DIR})
target_link_libraries(tilewise_sim_tests PRIVATE tilewise::sim GTest::gmock_main)

add_test(NAME Simulator COMMAND tilewise_sim_tests --gtest_brief=1)
foreach(isa avx2 baseline)
  add_test(NAME Simulator.${isa}
           COMMAND tilewise_sim_tests --gtest_brief=1 --gtest_filter=Instructions.*:Cast.*)
  set_tests_properties(Simulator.${isa} PROPERTIES ENVIRONMENT TILEWISE_ISA=${isa})
endforeach()

add_test(NAME Simulator.Unsupported
  COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -I${PROJECT_SOURCE_DIR}/sim/include
          -I${PROJECT_SOURCE_DIR}/include -xc++ ${CMAKE_CURRENT_SOURCE_DIR}/unsupported.cpp.in)
set_tests_properties(Simulator.Unsupported PROPERTIES
  PASS_REGULAR_EXPRESSION "Sort is not supported by the simulator")
