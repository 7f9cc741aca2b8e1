# Copies the headers and sources that a configured BUILD uses into OUTPUT_DIRECTORY, for a machine
# with no network, and writes a cache.cmake there to point a build at them.
load_cache(${BUILD} READ_WITH_PREFIX "" TILEWISE_highway_INCLUDE_DIR TILEWISE_dlpack_INCLUDE_DIR
                                        TILEWISE_json_INCLUDE_DIR)
file(COPY ${TILEWISE_highway_INCLUDE_DIR}/hwy ${TILEWISE_dlpack_INCLUDE_DIR}/dlpack
          ${TILEWISE_json_INCLUDE_DIR}/nlohmann
     DESTINATION ${OUTPUT_DIRECTORY}/include)
file(COPY ${GOOGLETEST}/ DESTINATION ${OUTPUT_DIRECTORY}/googletest PATTERN test EXCLUDE)
file(WRITE ${OUTPUT_DIRECTORY}/cache.cmake [[
foreach(name highway dlpack json)
  set(TILEWISE_${name}_INCLUDE_DIR ${CMAKE_CURRENT_LIST_DIR}/include CACHE PATH "")
endforeach()
set(FETCHCONTENT_SOURCE_DIR_GOOGLETEST ${CMAKE_CURRENT_LIST_DIR}/googletest CACHE PATH "")
]])
