# tilewise_find_headers(<name> HEADER <file> CONDA <spec> GIT <url> TAG <commit or tag>
#                       [VALIDATOR <function>])
#
# Sets TILEWISE_<name>_INCLUDE_DIR to the directory that holds <file>: from an installed copy, else
# from conda-forge through a client on the PATH, else from the project's repository.
include_guard(GLOBAL)
cmake_policy(VERSION 3.25)
include(FetchContent)

function(tilewise_find_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;CONDA;GIT;TAG;VALIDATOR" "")
  set(result TILEWISE_${name}_INCLUDE_DIR)
  set(options NO_CMAKE_FIND_ROOT_PATH)
  if(arg_VALIDATOR)
    list(APPEND options VALIDATOR ${arg_VALIDATOR})
  endif()

  find_path(${result} ${arg_HEADER} ${options})
  if(${result})
    return()
  endif()

  find_program(TILEWISE_CONDA NAMES micromamba mamba conda)
  if(TILEWISE_CONDA)
    message(STATUS "Getting ${arg_CONDA} from conda-forge")
    set(prefix ${CMAKE_BINARY_DIR}/_deps/${name}-conda)
    execute_process(
      COMMAND ${TILEWISE_CONDA} create --yes --quiet --no-deps --prefix ${prefix}
              --override-channels --channel conda-forge ${arg_CONDA}
      OUTPUT_QUIET)
    find_path(${result} ${arg_HEADER} PATHS ${prefix}/include NO_DEFAULT_PATH ${options})
    if(${result})
      return()
    endif()
  endif()

  message(STATUS "Getting ${name} from ${arg_GIT}")
  # Only headers are used, so SOURCE_SUBDIR points away from the project's own build.
  FetchContent_Declare(${name} GIT_REPOSITORY ${arg_GIT} GIT_TAG ${arg_TAG} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  find_path(${result} ${arg_HEADER} PATHS ${${name}_SOURCE_DIR} PATH_SUFFIXES include
            NO_DEFAULT_PATH REQUIRED ${options})
endfunction()

# Earlier releases truncate bfloat16 and lack operations that the engine uses.
function(tilewise_validate_highway valid directory)
  file(STRINGS ${directory}/hwy/base.h version REGEX "^#define HWY_M(AJ|IN)OR ")
  string(REGEX REPLACE "[^0-9]*([0-9]+)[^0-9]+([0-9]+).*" "\\1.\\2" version "${version}")
  if(NOT version VERSION_GREATER_EQUAL 1.3)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(tilewise_find_highway)
  tilewise_find_headers(highway HEADER hwy/base.h VALIDATOR tilewise_validate_highway
    CONDA libhwy=1.4.0
    GIT https://github.com/google/highway.git TAG 2607d3b5b0113992fe84d3848859eae13b3b52c1)
endfunction()

function(tilewise_validate_dlpack valid directory)
  file(STRINGS ${directory}/dlpack/dlpack.h found REGEX "struct DLPackExchangeAPIHeader")
  if(NOT found)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(tilewise_find_dlpack)
  tilewise_find_headers(dlpack HEADER dlpack/dlpack.h VALIDATOR tilewise_validate_dlpack
    CONDA dlpack=1.3 GIT https://github.com/dmlc/dlpack.git TAG v1.3)
endfunction()
