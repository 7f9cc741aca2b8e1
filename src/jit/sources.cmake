target_sources(tilewise PRIVATE ${CMAKE_CURRENT_LIST_DIR}/cache.cpp)

# Two builds of one version may differ in the headers that generated source includes.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/include/* ${PROJECT_SOURCE_DIR}/kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
tilewise_find_highway()
set(digest "")
foreach(header IN LISTS headers ITEMS ${TILEWISE_highway_INCLUDE_DIR}/hwy/base.h)
  file(SHA256 ${header} header_digest)
  string(SHA256 digest "${digest}${header_digest}")
endforeach()
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/cache.cpp PROPERTIES COMPILE_DEFINITIONS
  TILEWISE_CACHE_VERSION="${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR}-${digest}")
