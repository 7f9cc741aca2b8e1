// Runs one block's threads as fibers, which yield at each barrier and shuffle.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "kernels/cuda/arguments.h"

namespace tilewise::testing {

/// A warp runs alone until it reaches a barrier, so a missing barrier gives wrong results. Threads
/// that disagree on whether to shuffle, wait or return abort the process.
class FiberBlock {
 public:
  using ThreadFunction = void (*)(void** parameters, unsigned thread);

  static FiberBlock& get() {
    static FiberBlock block;
    return block;
  }

  void run(ThreadFunction function, void** parameters, unsigned thread_count) {
    require(thread_count % kWarpSize == 0, "the block is not whole warps");
    function_ = function;
    parameters_ = parameters;
    for (State state = State::at_barrier; state != State::finished;) {
      for (unsigned end = thread_count; end > 0; end -= kWarpSize) {
        const State warp_state = run_warp(end - kWarpSize);
        require(end == thread_count || warp_state == state, "only some warps reach a barrier");
        state = warp_state;
      }
    }
  }

  void wait_at_barrier() { yield(State::at_barrier); }

  double shuffle_xor(double value, unsigned distance) {
    offered_[current_ % kWarpSize] = value;
    yield(State::at_shuffle);
    return exchanged_[(current_ ^ distance) % kWarpSize];
  }

 private:
  static constexpr unsigned kWarpSize = cuda::kWarpSize;
  static constexpr std::size_t kStackBytes = 1 << 17;

  enum class State { at_shuffle, at_barrier, finished };

  struct Fiber {
    ucontext_t context;
    std::unique_ptr<char[]> stack;
  };

  static void require(bool condition, const char* message) {
    if (condition) return;
    std::fprintf(stderr, "emulated kernel: %s\n", message);
    std::abort();
  }

  /// A fiber serves the same thread of every block.
  static void run_fiber() {
    for (FiberBlock& block = get();;) {
      block.function_(block.parameters_, block.current_);
      block.yield(State::finished);
    }
  }

  State run_warp(unsigned first_thread) {
    while (true) {
      const State state = resume(first_thread + kWarpSize - 1);
      for (unsigned lane = kWarpSize - 1; lane-- > 0;) {
        require(resume(first_thread + lane) == state, "a warp diverges at a barrier or shuffle");
      }
      if (state != State::at_shuffle) return state;
      exchanged_ = offered_;
    }
  }

  State resume(unsigned thread) {
    current_ = thread;
    Fiber& fiber = fibers_.at(thread);
    if (!fiber.stack) {
      fiber.stack.reset(new char[kStackBytes]);  // Uninitialized, so unused pages stay unmapped.
      getcontext(&fiber.context);
      fiber.context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
      makecontext(&fiber.context, run_fiber, 0);
    }
    swapcontext(&scheduler_, &fiber.context);
    return yielded_state_;
  }

  void yield(State state) {
    yielded_state_ = state;
    swapcontext(&fibers_[current_].context, &scheduler_);
  }

  ThreadFunction function_ = nullptr;
  void** parameters_ = nullptr;
  unsigned current_ = 0;
  State yielded_state_ = State::finished;
  std::array<double, kWarpSize> offered_{};
  std::array<double, kWarpSize> exchanged_{};
  ucontext_t scheduler_{};
  std::array<Fiber, cuda::kMaxThreadCount> fibers_{};
};

}  // namespace tilewise::testing
