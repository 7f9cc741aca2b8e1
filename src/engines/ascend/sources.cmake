if(NOT TILEWISE_SIMULATOR)
  target_sources(tilewise PRIVATE ${CMAKE_CURRENT_LIST_DIR}/absent.cpp)
  return()
endif()

set(lowering_sources allocation.cpp expansion.cpp lowering.cpp selection.cpp)
set(simulator_sources engine.cpp issue.cpp kernel.cpp)
list(TRANSFORM lowering_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
list(TRANSFORM simulator_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
target_sources(tilewise PRIVATE ${lowering_sources} ${simulator_sources})

# The simulator's headers and flags reach only these sources, and no user of the library.
set_source_files_properties(${simulator_sources} PROPERTIES
  INCLUDE_DIRECTORIES "$<TARGET_PROPERTY:tilewise_sim,INTERFACE_INCLUDE_DIRECTORIES>"
  COMPILE_OPTIONS "$<TARGET_PROPERTY:tilewise_sim,INTERFACE_COMPILE_OPTIONS>")
target_link_libraries(tilewise PUBLIC $<LINK_ONLY:tilewise_sim>)
