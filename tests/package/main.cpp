#include <tilewise/tilewise.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// It runs after the main thread's thread_local objects have been destroyed.
void call_at_exit() {
  std::vector<float> x{4.0f};
  tilewise::pows(x, {.exponent = 2}, x);
  if (x[0] != 16) std::_Exit(1);
}

int main() {
  std::atexit(call_at_exit);
  const std::vector<float> x(100000, 4.0f);
  std::vector<float> y(x.size());
  tilewise::pows(x, {.exponent = 1.5f}, y);
  const tilewise::Tensor shrunk = tilewise::softshrink(y);
  const float last = shrunk.values<float>().back();
  std::printf("%g\n", last);
  return last == 7.5f ? 0 : 1;
}
