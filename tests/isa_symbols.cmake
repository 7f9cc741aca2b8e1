# Fails if code compiled for a wide instruction set defines a function that the linker could use
# in place of the baseline's.
list(FILTER OBJECTS INCLUDE REGEX "\\.avx[0-9]+\\.cpp")
foreach(object IN LISTS OBJECTS)
  string(REGEX REPLACE ".*\\.(avx[0-9]+)\\.cpp.*" "\\1" isa ${object})
  execute_process(COMMAND ${NM} --defined-only --extern-only ${object}
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  if(NOT symbols)
    message(FATAL_ERROR "${object} defines no symbol")
  endif()
  string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
  # The named templates take the instruction set as their argument.
  list(FILTER functions EXCLUDE REGEX
       "${isa}|N_AVX|9interpretI|get_isa_tile_functions|sum_pack_squares|generate_uniform_run|float_kernel|__clang_call_terminate")
  if(functions)
    message(FATAL_ERROR "${object} shares functions with other instruction sets: ${functions}")
  endif()
endforeach()
