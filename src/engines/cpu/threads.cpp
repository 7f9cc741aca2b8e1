#include "engines/cpu/threads.h"

#include <pthread.h>

#include <atomic>
#include <fstream>
#include <sstream>
#include <string>

#include "throw_error.h"

namespace tilewise {
namespace {

// OpenMP ends the process if it cannot start a thread.
constexpr int kMaxThreads = 1024;

std::atomic<int> requested_count = 0;
std::atomic<bool> is_forked = false;

/// Whether this process was forked and has not called exec since.
bool read_fork_flag() {
  constexpr unsigned kForkedWithoutExec = 0x40;  // The kernel's PF_FORKNOEXEC.
  constexpr int kFieldsFromStateToFlags = 7;
  std::string text;
  std::getline(std::ifstream("/proc/self/stat"), text, '\0');
  std::istringstream fields(text.substr(text.rfind(')') + 1));  // The name may hold any character.
  std::string flags;
  for (int i = 0; i < kFieldsFromStateToFlags; ++i) fields >> flags;
  return fields && (std::stoul(flags) & kForkedWithoutExec) != 0;
}

// libgomp hangs in a child once any library has used it in the parent. That may have been before
// our first call, or before this library was loaded.
[[gnu::constructor]] void watch_for_fork() {
  is_forked = read_fork_flag();
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

}  // namespace

int num_threads() {
  if (is_forked) return 1;
  const int chosen = requested_count;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    detail::throw_error<ValueError>("set_num_threads", "count is ", count,
                                    " but must be from 1 to ", kMaxThreads);
  }
  requested_count = count;
}

}  // namespace tilewise
