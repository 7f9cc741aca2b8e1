# An outside project, built against the installed package or against the source.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(TILEWISE_SOURCE)
  # The built-in operators' kernels are most of the compile time. own_operator still has its own.
  set(TILEWISE_PRECOMPILED_ISAS none)
  add_subdirectory(${TILEWISE_SOURCE} tilewise)
  unset(TILEWISE_PRECOMPILED_ISAS)
else()
  find_package(tilewise 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE tilewise::tilewise)

add_executable(own_operator own_operator.cpp)
tilewise_add_operators(own_operator FORMULAS ../formulas/running_mean.h NAMESPACE probes HEADER own.h)
add_custom_command(TARGET own_operator POST_BUILD COMMAND own_operator)

if(TILEWISE_SOURCE AND NOT TILEWISE_SIMULATOR)
  add_executable(no_simulator no_simulator.cpp)
  target_link_libraries(no_simulator PRIVATE tilewise::tilewise)
  add_custom_command(TARGET no_simulator POST_BUILD COMMAND no_simulator)
else()
  add_executable(kernel ../../examples/square_kernel.cpp)
  target_link_libraries(kernel PRIVATE tilewise::sim)
  add_custom_command(TARGET kernel POST_BUILD COMMAND kernel)
endif()
