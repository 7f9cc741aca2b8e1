set(sources copy_operator.cpp dense.cpp device.cpp driver.cpp headers.cpp indexer.cpp
            kernel_cache.cpp launcher.cpp memory.cpp nvrtc.cpp pass.cpp ptx.cpp reduction_plan.cpp
            row_stages.cpp source.cpp sparse.cpp sparse_update.cpp sum_squares.cpp variant.cpp
            workspace.cpp)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
target_sources(tilewise PRIVATE ${sources})
target_link_libraries(tilewise PRIVATE ${CMAKE_DL_LIBS})

# The library holds the text of every header that a kernel includes, so NVRTC needs no file.
block()
  set(entries "")
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.h)
  list(APPEND headers ${PROJECT_SOURCE_DIR}/kernels/program/random.h)
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    cmake_path(RELATIVE_PATH header BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
    string(APPEND entries "{\"${name}\", R\"header(${text})header\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  file(CONFIGURE OUTPUT cuda/embedded_headers.inc CONTENT "@entries@" @ONLY)
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/headers.cpp
                              PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/cuda)
endblock()
