// A run of the C++ compiler, which makes a shared library of one source file.
#pragma once

#include <string>
#include <string_view>

#include "jit/files.h"
#include "jit/settings.h"

namespace tilewise::jit {

/// The compiler is not a child of this process and has none of its file descriptors. So neither
/// exit nor wait() blocks on it, and nor does a reader of this process's output.
class Compilation {
 public:
  enum class Priority { normal, low };

  /// `command` lacks only the input and the output. Throws std::system_error if it cannot start.
  Compilation(const Arguments& command, std::string_view source, Priority priority);

  bool is_finished() const;

  /// Returns the library's content. Throws CompileError, with the compiler's output, if it failed.
  std::string wait_for_library() const;

 private:
  FileDescriptor log_ = create_memory_file();
  FileDescriptor library_ = create_memory_file();
  FileDescriptor status_pipe_;
};

}  // namespace tilewise::jit
