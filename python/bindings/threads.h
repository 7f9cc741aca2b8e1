// Running an engine from a Python thread.
#pragma once

#include <unistd.h>

#include "python/bindings/libraries.h"

namespace tilewise::python {

/// Releases the GIL while it lives.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  // During finalization, Python before 3.14 ends a daemon thread here with pthread_exit. Its
  // unwinding would abort the process, or free objects without the GIL, so the thread blocks
  // instead, as it does from 3.14 on.
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

/// Calls work() with PyTorch's thread count, and without the GIL unless it is too short to pay for
/// acquiring the GIL again.
template <class Work>
void run_engine(std::int64_t element_count, Work work) {
  pytorch::apply_thread_count();
  if (element_count < 1 << 14) return work();
  const GilRelease release;
  work();
}

}  // namespace tilewise::python
