set(sources bytecode.cpp compiled_pass.cpp conversion.cpp dense.cpp float64_interpreter.cpp jit.cpp
            job.cpp kernel_cache.cpp pass.cpp pass_call.cpp precompiled.cpp random.cpp
            row_transfer.cpp sparse.cpp stage_runner.cpp strided.cpp sum_squares.cpp threads.cpp
            tile.cpp tile_cursor.cpp)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
target_sources(tilewise PRIVATE ${sources})

tilewise_add_per_isa(tilewise interpreter [[
#include "engines/cpu/interpreter-inl.h"

namespace tilewise::cpu {
template void interpret<Isa::TILEWISE_ISA>(const KernelCall&);
}
]])

tilewise_add_per_isa(tilewise tile_functions [[
#include "engines/cpu/random-inl.h"
#include "engines/cpu/sum_squares-inl.h"
#include "engines/cpu/tile_functions-inl.h"

namespace tilewise::cpu {
template const TileFunctions& get_isa_tile_functions<Isa::TILEWISE_ISA, float>();
template const TileFunctions& get_isa_tile_functions<Isa::TILEWISE_ISA, double>();
template void generate_uniform_run<Isa::TILEWISE_ISA>(std::byte*, const std::byte*, std::int64_t);
template double sum_pack_squares<Isa::TILEWISE_ISA>(DType, const std::byte*, std::int64_t);
}
]])
