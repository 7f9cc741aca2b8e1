#include "jit/compilation.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <span>

#include "tilewise/errors.h"

namespace tilewise::jit {
namespace {

// The shell exits at once and leaves a subshell, which removes its temporary directory even if this
// process has exited. Descriptor 0 is the source, 3 the library and 4 the status pipe.
constexpr const char* kScript = R"(
  exec 5<&0
  (
    directory=$(mktemp -d -t tilewise-XXXXXXXX) &&
      nice -n "$@" -shared -x c++ - -o "$directory/library.so" <&5 3>&- 4>&- 5<&- &&
      cat "$directory/library.so" >&3
    status=$?
    rm -rf "$directory"
    echo $status >&4
  ) &
)";

/// Runs a program whose descriptor i is descriptors[i], and which has no others.
void run_program(Arguments arguments, std::span<const int> descriptors) {
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const std::filesystem::directory_iterator open_files("/proc/self/fd");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(descriptors); ++i) {
    posix_spawn_file_actions_adddup2(&actions, descriptors[i], i);
  }
  for (const std::filesystem::directory_entry& file : open_files) {
    const int number = std::stoi(file.path().filename());
    if (number >= std::ssize(descriptors)) posix_spawn_file_actions_addclose(&actions, number);
  }

  // It has its own process group and the default handlers, whatever this process does with signals.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t process = 0;
  const int error = posix_spawn(&process, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
  TEMP_FAILURE_RETRY(waitpid(process, nullptr, 0));
}

/// Returns the read end of the status pipe.
FileDescriptor start_compiler(const Arguments& command, std::string_view source,
                              Compilation::Priority priority, int log, int library) {
  const char* const niceness = priority == Compilation::Priority::low ? "19" : "0";
  Arguments arguments = {"/bin/sh", "-c", kScript, "sh", niceness};
  arguments.insert(arguments.end(), command.begin(), command.end());

  const FileDescriptor input = create_memory_file(source);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  FileDescriptor read_end(ends[0]);
  const FileDescriptor write_end(ends[1]);
  const int descriptors[] = {input.get_number(), log, log, library, write_end.get_number()};
  run_program(std::move(arguments), descriptors);
  return read_end;
}

}  // namespace

Compilation::Compilation(const Arguments& command, std::string_view source, Priority priority)
    : status_pipe_(
          start_compiler(command, source, priority, log_.get_number(), library_.get_number())) {}

bool Compilation::is_finished() const {
  pollfd request{status_pipe_.get_number(), POLLIN, 0};
  return poll(&request, 1, 0) > 0;
}

std::string Compilation::wait_for_library() const {
  char status = '\0';  // It stays so if the subshell was killed.
  TEMP_FAILURE_RETRY(read(status_pipe_.get_number(), &status, 1));
  if (status != '0') throw CompileError("the compiler failed:\n" + read_file(log_.get_path()));
  return read_file(library_.get_path());
}

}  // namespace tilewise::jit
