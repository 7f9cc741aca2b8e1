add_library(tilewise_sim
  src/access_history.cpp
  src/buffer_manager.cpp
  src/cast.cpp
  src/conflicts.cpp
  src/copy.cpp
  src/core.cpp
  src/cost_counter.cpp
  src/data_cache.cpp
  src/data_utils.cpp
  src/debug.cpp
  src/gather.cpp
  src/global_memory.cpp
  src/integer_kernels.cpp
  src/lane_iterator.cpp
  src/launch.cpp
  src/local_memory.cpp
  src/math.cpp
  src/overlap.cpp
  src/pipe.cpp
  src/pipe_synchronizer.cpp
  src/reduce.cpp
  src/report.cpp
  src/scheduler.cpp
  src/sync.cpp
  src/system.cpp
  src/tensor.cpp
  src/vector.cpp)
add_library(tilewise::sim ALIAS tilewise_sim)
tilewise_configure_library(tilewise_sim)
set_target_properties(tilewise_sim PROPERTIES EXPORT_NAME sim)
tilewise_add_per_isa(tilewise_sim float_kernels [[
#include "float_kernels-inl.h"

namespace tilewise::sim {
template Kernel float_kernel<Isa::TILEWISE_ISA>(KernelSignature);
}
]])

# Kernels include parts of the vendor's API by these names too.
set(aliases ${CMAKE_CURRENT_BINARY_DIR}/include)
set(parts kernel_type kernel_utils kernel_tpipe kernel_log)
foreach(routine acos acosh asin asinh atan ceil cos erf floor fmod log power round sign sin tan
                tanh trunc)
  list(APPEND parts adv_api/math/${routine} lib/math/${routine})
endforeach()
foreach(part IN LISTS parts)
  file(CONFIGURE OUTPUT ${aliases}/${part}.h CONTENT "#include \"kernel_operator.h\"\n")
endforeach()

# The vendor's header names get their own directory, to avoid collisions with other headers.
set(installed_headers ${CMAKE_INSTALL_INCLUDEDIR}/tilewise-sim)
target_include_directories(tilewise_sim
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${aliases}>"
         $<INSTALL_INTERFACE:${installed_headers}>
  PRIVATE src)
# `python -m tilewise.sim` prints the same flags.
file(STRINGS ${PROJECT_SOURCE_DIR}/python/tilewise/sim/compile_flags.txt kernel_flags)
target_compile_options(tilewise_sim PUBLIC ${kernel_flags})
target_compile_features(tilewise_sim PUBLIC cxx_std_17)
target_link_libraries(tilewise_sim PRIVATE tilewise_isa Threads::Threads)

if(TILEWISE_INSTALL)
  install(DIRECTORY include/ ${aliases}/ DESTINATION ${installed_headers})
endif()
