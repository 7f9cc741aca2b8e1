// A list that threads search and extend without a lock, so that a forked child can use it too.
#pragma once

#include <atomic>

namespace tilewise::detail {

/// Its values never move, and last for the process.
template <class T>
class AppendOnlyList {
 public:
  /// A value for which is_match is true, or null.
  template <class IsMatch>
  T* find(IsMatch is_match) const {
    for (Link* link = head_.load(std::memory_order_acquire); link != nullptr; link = link->next) {
      if (is_match(link->value)) return &link->value;
    }
    return nullptr;
  }

  /// The value for which is_match is true, or else a new one that make() returns. Two threads that
  /// miss at once may each add one.
  template <class IsMatch, class Make>
  T& find_or_insert(IsMatch is_match, Make make) {
    T* const value = find(is_match);
    return value != nullptr ? *value : insert(make);
  }

 private:
  struct Link {
    T value;
    Link* next;
  };

  template <class Make>
  [[gnu::noinline]] T& insert(Make make) {
    auto* const link = new Link{make(), head_.load()};
    while (!head_.compare_exchange_weak(link->next, link)) {
    }
    return link->value;
  }

  std::atomic<Link*> head_ = nullptr;
};

}  // namespace tilewise::detail
