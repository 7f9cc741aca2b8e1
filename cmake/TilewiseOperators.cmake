# Turns formula files into operators.
include_guard(GLOBAL)
cmake_policy(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/TilewiseHeaders.cmake)

# Sets <result> to the instruction sets of the target processor, narrowest first.
function(tilewise_list_isas result)
  set(${result} baseline PARENT_SCOPE)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(${result} baseline avx2 avx512 PARENT_SCOPE)
  endif()
endfunction()

# Sets <result> to the compiler flags of code for one instruction set.
function(tilewise_get_isa_flags result isa)
  # src/simd/isa.cpp tests for the same features.
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512cd)
  # Contraction would make a compiled kernel round differently from the interpreter.
  set(${result} ${${isa}_flags} -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math
      -fno-lto -DTILEWISE_ISA=${isa} -DHWY_COMPILE_ONLY_STATIC -DHWY_DISABLE_PCLMUL_AES
      -DHWY_DISABLED_TARGETS=HWY_ALL_SVE PARENT_SCOPE)
endfunction()

# tilewise_add_per_isa(<target> <name> <code> [ISAS <instruction set>...] [DEPENDS <file>...])
#
# Compiles <code> once for each instruction set, or for those given, with TILEWISE_ISA defined as
# its name.
function(tilewise_add_per_isa target name code)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "ISAS;DEPENDS")
  if(NOT arg_ISAS)
    tilewise_list_isas(arg_ISAS)
  endif()
  tilewise_find_highway()
  target_include_directories(${target} SYSTEM PRIVATE ${TILEWISE_highway_INCLUDE_DIR})
  get_property(private_root GLOBAL PROPERTY TILEWISE_PRIVATE_INCLUDE_DIR)

  foreach(isa IN LISTS arg_ISAS)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels/${name}.${isa}.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT "@code@" @ONLY)
    target_sources(${target} PRIVATE ${source})
    tilewise_get_isa_flags(flags ${isa})
    # Without optimization, the linker could give one instruction set another's copy of an inline
    # function. Those two of UBSan's checks pin every vector in memory, and Clang then takes many
    # minutes and gigabytes over one kernel.
    list(APPEND flags $<$<CONFIG:Debug>:-O1> $<$<CONFIG:>:-O3>
                      -fno-sanitize=alignment,pointer-overflow)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES
      COMPILE_OPTIONS "${flags}" INCLUDE_DIRECTORIES ${private_root} OBJECT_DEPENDS "${arg_DEPENDS}")
  endforeach()
endfunction()

# Sets <result> to the struct of the operator <name>: my_op gives ::<namespace>::ops::MyOp.
function(tilewise_get_struct_name result namespace name)
  if(NOT name MATCHES "^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$")
    message(FATAL_ERROR "\"${name}\" cannot name an operator; name its file like my_op.h")
  endif()
  string(REPLACE "_" ";" words ${name})
  set(type ::${namespace}::ops::)
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 initial)
    string(SUBSTRING ${word} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    string(APPEND type ${initial}${rest})
  endforeach()
  set(${result} ${type} PARENT_SCOPE)
endfunction()

# Builds <source> as a generator, runs it, and compiles its <file_count> files of kernels into
# <target>. Sets <tables> to the names of their KernelTables. If TILEWISE_PRECOMPILED_ISAS is
# defined, only the instruction sets that it lists get kernels, and the others are interpreted.
function(tilewise_add_cpu_kernels tables target prefix source file_count)
  set(${tables} "" PARENT_SCOPE)
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    message(WARNING "The operators of ${target} will be interpreted. To compile their kernels in a "
                    "cross build, set CMAKE_CROSSCOMPILING_EMULATOR")
    return()
  endif()
  tilewise_list_isas(isas)
  if(avx2 IN_LIST isas)
    list(REMOVE_ITEM isas baseline)  # SSE2 is left to the interpreter and the JIT.
  endif()
  if(DEFINED TILEWISE_PRECOMPILED_ISAS)
    list(JOIN TILEWISE_PRECOMPILED_ISAS "|" alternatives)
    list(FILTER isas INCLUDE REGEX "^(${alternatives})$")
  endif()
  if(NOT isas)
    return()
  endif()

  set(generator ${prefix}_generator)
  add_executable(${generator} EXCLUDE_FROM_ALL ${source})
  target_compile_definitions(${generator} PRIVATE
    TILEWISE_GENERATOR $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  target_compile_options(${generator} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_OPTIONS> -O0
                                              -fno-sanitize=all -U_FORTIFY_SOURCE)
  target_include_directories(${generator} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_link_libraries(${generator} PRIVATE tilewise::program)

  set(names "")
  foreach(index RANGE 1 ${file_count})
    set(name ${prefix}_${index})
    set(file ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels/${name}.inc)
    list(APPEND arguments ${name} ${file})
    list(APPEND files ${file})
    tilewise_add_per_isa(${target} ${name} "#include \"${name}.inc\"\n" ISAS ${isas} DEPENDS ${file})
    list(TRANSFORM isas PREPEND ${name}_ OUTPUT_VARIABLE file_tables)
    list(APPEND names ${file_tables})
  endforeach()
  add_custom_command(OUTPUT ${files} COMMAND ${generator} ${arguments} DEPENDS ${generator} VERBATIM)
  add_custom_target(${prefix}_source DEPENDS ${files})
  add_dependencies(${target} ${prefix}_source)
  set(${tables} ${names} PARENT_SCOPE)
endfunction()

# tilewise_add_operators(<target> FORMULAS <file>... [NAMESPACE <namespace>] [HEADER <header>])
#
# The file my_op.h defines the struct <namespace>::ops::MyOp. This compiles its tracer and its CPU
# kernels into <target>, and writes <header>, which declares the function <namespace>::my_op. A file
# is named from the current source directory, or as the target would #include it. `my_op.h:a,b`
# takes the operators a and b from that file instead. The namespace is tilewise and the header
# <target>_operators.h, unless they are given.
function(tilewise_add_operators target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAMESPACE;HEADER;LIST" "FORMULAS")
  if(NOT arg_FORMULAS OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: tilewise_add_operators(<target> FORMULAS <file>...)")
  endif()
  if(NOT arg_NAMESPACE)
    set(arg_NAMESPACE tilewise)
  endif()
  if(NOT arg_HEADER)
    set(arg_HEADER ${target}_operators.h)
  endif()
  foreach(variable includes functions descriptions instantiations all_names table_declarations)
    set(${variable} "")
  endforeach()

  foreach(formula IN LISTS arg_FORMULAS)
    cmake_path(GET formula STEM names)
    if(formula MATCHES "^(.+):([A-Za-z0-9_,]+)$")
      set(formula ${CMAKE_MATCH_1})
      string(REPLACE "," ";" names ${CMAKE_MATCH_2})
    endif()
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${formula})
      set(formula ${CMAKE_CURRENT_SOURCE_DIR}/${formula})
    endif()
    string(APPEND includes "#include \"${formula}\"\n")
    foreach(name IN LISTS names)
      tilewise_get_struct_name(type ${arg_NAMESPACE} ${name})
      string(APPEND functions "inline constexpr ::tilewise::Function<${type}> ${name}{\"${name}\"};\n")
      string(APPEND descriptions "describe<${type}>(\"${name}\"), ")
      string(APPEND instantiations "template const Operator& get_operator<${type}>(const char*);\n")
      list(APPEND all_names ${name})
    endforeach()
  endforeach()
  if(arg_LIST)  # The name of a tuple of all the functions.
    list(JOIN all_names ", " joined)
    string(APPEND functions "\ninline constexpr auto ${arg_LIST} = std::make_tuple(${joined});\n")
  endif()

  string(MAKE_C_IDENTIFIER ${target}_${arg_HEADER} prefix)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels/${prefix}.cpp)
  # Each file spends as long on headers as on 30 kernels, so many operators share one.
  list(LENGTH all_names operator_count)
  math(EXPR file_count "(${operator_count} + 11) / 12")
  tilewise_add_cpu_kernels(tables ${target} ${prefix} ${source} ${file_count})
  foreach(table IN LISTS tables)
    string(APPEND table_declarations "extern \"C\" const tilewise::cpu::KernelTable ${table};\n")
  endforeach()
  list(LENGTH tables table_count)
  list(TRANSFORM tables PREPEND "&")
  list(JOIN tables ", " tables)

  set(header_directory ${CMAKE_CURRENT_BINARY_DIR}/${target}_include)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/operators.h.in ${header_directory}/${arg_HEADER} @ONLY)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/operators.cpp.in ${source} @ONLY)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${header_directory}>)
  target_sources(${target} PRIVATE ${source})
  get_property(private_root GLOBAL PROPERTY TILEWISE_PRIVATE_INCLUDE_DIR)
  # A formula's scalar arithmetic is compiled here.
  set_source_files_properties(${source} DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    TARGET_DIRECTORY ${target} PROPERTIES
    COMPILE_OPTIONS "-fno-fast-math;-ffp-contract=off" INCLUDE_DIRECTORIES ${private_root})
  if(NOT target STREQUAL "tilewise")
    # As properties, which suit either signature of the project's own target_link_libraries.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES tilewise::tilewise)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES tilewise::tilewise)
  endif()
endfunction()
