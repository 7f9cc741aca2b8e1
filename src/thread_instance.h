// Scratch objects of which each thread has its own.
#pragma once

#include <utility>

namespace tilewise::detail {

/// This thread's T, default-initialized. Tag tells apart the uses of one T. Unlike a thread_local
/// T, it is valid in a static object's destructor too, since it is then created again.
template <class T, class Tag = T>
class ThreadInstance {
 public:
  static T& get() {
    if (instance_ == nullptr) {
      register_deleter();
      instance_ = new T;
    }
    return *instance_;
  }

 private:
  struct Deleter {
    ~Deleter() { delete std::exchange(instance_, nullptr); }
  };

  [[gnu::noinline]] static void register_deleter() { thread_local const Deleter deleter; }

  static inline thread_local T* instance_ = nullptr;
};

}  // namespace tilewise::detail
