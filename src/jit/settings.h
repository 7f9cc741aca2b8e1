// When to compile at run time, and with which command.
#pragma once

#include <string>
#include <vector>

#include "tilewise/runtime.h"

namespace tilewise::jit {

enum class Mode {
  off,         // Interprets, and reads no cache.
  background,  // Interprets until a compiler process has finished.
  wait,        // Compiles at the first call.
};

/// TILEWISE_JIT, or else the default. Throws ValueError if that variable names no mode.
Mode get_mode();

/// Until this is called, the default is `off`.
void set_default_mode(Mode mode);

/// Names the include directory of an installation. The text must last for the process. Until this
/// is called, headers come from the source tree.
void set_include_directory(const char* directory);

using Arguments = std::vector<std::string>;

/// The words of CXX, or else c++.
Arguments get_compiler();

/// The flags of all code that is compiled at run time, with the include path. Throws CompileError
/// if the installed headers belong to another build of the library.
Arguments get_common_flags();

/// The flags with which the library's own kernels for `isa` were compiled.
Arguments get_isa_flags(Isa isa);

}  // namespace tilewise::jit
